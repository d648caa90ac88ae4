#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/mnn/fields.h"

namespace minnow::mnn {

/// The ops of a file's main graph or of a subgraph, in order, with the tensors that they number.
class OpList {
 public:
  template <typename NetOrSubGraph>
  explicit OpList(const NetOrSubGraph& graph)
      : ops_(items_of(graph.ops())), names_(items_of(graph.tensor_names())) {}

  [[nodiscard]] const std::vector<const schema::Op*>& ops() const { return ops_; }
  [[nodiscard]] int tensor_count() const { return static_cast<int>(names_.size()); }
  [[nodiscard]] bool has_tensor(int tensor) const { return tensor >= 0 && tensor < tensor_count(); }
  /// `tensor` itself; throws kBadModel if there is none of that number.
  int checked(int tensor) const;
  [[nodiscard]] std::string_view tensor_name(int tensor) const;
  /// -1 if there is no such name.
  [[nodiscard]] int find_tensor(std::string_view name) const;

  /// The ops that the tensors depend on, in order. Files keep dead ops that could not be run.
  [[nodiscard]] std::vector<const schema::Op*> needed_for(std::span<const int> tensors) const;

 private:
  std::vector<const schema::Op*> ops_;
  std::vector<const flatbuffers::String*> names_;
};

}  // namespace minnow::mnn
