#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace minnow {

/// Who reads each value. A reshape is not a reader: its own readers count for its source.
class Readers {
 public:
  explicit Readers(const Graph& graph);

  /// Node indexes, one for each read of `value` or of an alias of it; -1 stands for the caller.
  [[nodiscard]] const std::vector<int>& of(ValueId value) const {
    return readers_[graph_.underlying(value)];
  }
  [[nodiscard]] bool has_one(ValueId value) const { return of(value).size() == 1; }

 private:
  const Graph& graph_;
  std::vector<std::vector<int>> readers_;
};

/// One pass over a graph, which builds the next. A rule looks at each node of the old graph in
/// turn, and either replaces its outputs or leaves it to be copied. Nodes that this leaves unused,
/// such as the inside of a matched pattern, are dropped at the end.
class Rewriter {
 public:
  using Rule = std::function<void(Rewriter&, const Node&)>;

  /// Rules add to `notes`.
  [[nodiscard]] static Graph apply(const Graph& graph, std::vector<std::string>& notes,
                                   const Rule& rule);

  [[nodiscard]] const Graph& old() const { return old_; }
  [[nodiscard]] const Readers& readers() const { return readers_; }
  [[nodiscard]] const Shape& shape(ValueId old_value) const { return old_.values[old_value].shape; }
  [[nodiscard]] int index_of(const Node& node) const {
    return static_cast<int>(&node - old_.nodes.data());
  }

  /// The old node that makes `old_value`, seen through reshapes, if its op is a T; else null.
  template <typename T>
  [[nodiscard]] const Node* source(ValueId old_value) const {
    const Node& node = old_.producer(old_.underlying(old_value));
    return node.as<T>() != nullptr ? &node : nullptr;
  }
  [[nodiscard]] const Node* source(ValueId old_value, UnaryFn fn) const;
  [[nodiscard]] const Node* source(ValueId old_value, BinaryFn fn) const;

  /// The one element of a constant; else nothing.
  [[nodiscard]] std::optional<float> scalar(ValueId old_value) const;

  /// If `old_value` is fn(other, a constant number), in either order, sets it to the other and
  /// returns the number.
  std::optional<float> peel(ValueId& old_value, BinaryFn fn) const;

  /// Whether two values have the same elements in the same order. Either may be kNoValue.
  [[nodiscard]] bool same_elements(ValueId a, ValueId b) const {
    return a != kNoValue && b != kNoValue && old_.underlying(a) == old_.underlying(b);
  }

  /// Whether no operand of an element-wise node is broadcast, so that shapes do not matter to it.
  [[nodiscard]] bool is_flat(const Node& node) const;

  [[nodiscard]] GraphBuilder& builder() { return builder_; }
  /// The new graph's value for an old one that an earlier node made.
  [[nodiscard]] ValueId translated(ValueId old_value) const { return translations_[old_value]; }
  /// `new_value` has the old one's elements, in any shape.
  void replace(ValueId old_value, ValueId new_value);
  /// Adds `op` on new values, to make what were the old values `results`.
  void replace_by(Op op, std::vector<ValueId> inputs, const std::vector<ValueId>& results);

  /// Adds `node`'s op on new values, with one output of another shape.
  ValueId repeat(const Node& node, std::vector<ValueId> inputs, Shape shape);

  /// Says why a pattern that nearly matched at `node` did not.
  void note(const Node& node, std::string_view reason);

 private:
  Rewriter(const Graph& graph, std::vector<std::string>& notes);
  void copy(const Node& node);
  void append(Node node, const std::vector<ValueId>& results);

  const Graph& old_;
  std::vector<std::string>& notes_;
  Readers readers_;
  GraphBuilder builder_;
  std::vector<ValueId> translations_;
  std::string name_;
};

}  // namespace minnow
