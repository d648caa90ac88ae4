#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

// Orders of axes, as op::Transpose takes them.

namespace minnow {

[[nodiscard]] Shape permuted(const Shape& shape, const std::vector<int>& order);

[[nodiscard]] std::vector<int> inverse(const std::vector<int>& order);

/// With axes of extent 1 put in front, as broadcasting does.
[[nodiscard]] Shape with_rank(Shape shape, size_t rank);

/// If `x` is the result of a Transpose, give or take axes of extent 1: the order of x's own axes
/// that brings its elements back to where they were.
[[nodiscard]] std::optional<std::vector<int>> untransposing_order(const Graph& graph, ValueId x);

}  // namespace minnow
