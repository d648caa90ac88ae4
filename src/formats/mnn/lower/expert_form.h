#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace minnow::mnn {

/// What an expert computes, whatever its weights are. Its matrices are numbered in the order of
/// its Linear nodes.
struct ExpertForm {
  std::vector<int> inner;
  int outer = 0;
  int matrices = 0;  // With any that the result does not need.
  std::vector<Term> activation;
};

/// The form of the nodes from `first_node` on, which make `result` from `x` [rows, width]. Nothing
/// unless they are Linear nodes on `x`, an element-wise formula of those nodes' columns, and a last
/// Linear node.
[[nodiscard]] std::optional<ExpertForm> find_expert_form(const Graph& graph, size_t first_node,
                                                         ValueId x, ValueId result);

}  // namespace minnow::mnn
