#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "graph/dim.h"
#include "graph/ops.h"

namespace minnow {

/// An index into Graph::values.
using ValueId = int;
constexpr ValueId kNoValue = -1;

struct Value {
  DType type = DType::kF32;
  Shape shape;
  int producer = -1;  // An index into Graph::nodes.

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] Dim elements() const { return product(shape); }
};

/// What a shape rule could not decide at load. It is checked once the symbols have values.
struct Requirement {
  Dim left;  // Must equal `right`.
  Dim right;
  std::string what;
};

struct Node {
  /// Ops are immutable and can hold large tables, so copies of a graph share them.
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::string name;  // For messages only.
  std::vector<Requirement> requirements;

  /// The op if it is a T, else null.
  template <typename T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(op.get());
  }
};

struct Port {
  std::string name;
  ValueId value = kNoValue;
};

/// Tensors and the ops between them. Nodes are in an order in which they can run.
struct Graph {
  std::vector<std::string> symbols;  // Their names, by SymbolId.
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  [[nodiscard]] const Node& producer(ValueId value) const { return nodes[values[value].producer]; }

  /// The op that makes `value` if it is a T, else null.
  template <typename T>
  [[nodiscard]] const T* made_by(ValueId value) const {
    return producer(value).as<T>();
  }

  /// The value of which `value` is a reshape, or itself.
  [[nodiscard]] ValueId underlying(ValueId value) const;

  /// The elements of a Constant or of constant Ints, through any reshapes; else nothing.
  [[nodiscard]] std::optional<std::vector<float>> constant_floats(ValueId value) const;

  /// Positions in `inputs` and `outputs`; -1 if there is no such name.
  [[nodiscard]] int find_input(std::string_view name) const;
  [[nodiscard]] int find_output(std::string_view name) const;

  /// For each value, whether it is one of `sources` or is computed from one.
  [[nodiscard]] std::vector<bool> dependents(std::span<const ValueId> sources) const;

  /// Drops the nodes that no output needs. Inputs stay, and so do all ValueIds.
  void prune();

  /// One line for each node, for debugging.
  [[nodiscard]] std::string to_string() const;
};

/// Visits each Dim of the op, which may be changed in place.
void for_each_dim(Op& op, FunctionRef<void(Dim&)> visit);

}  // namespace minnow
