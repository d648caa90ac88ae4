#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

// What GraphBuilder's shape rules share for working out small tensors at load.

namespace minnow {

/// Larger tensors are left for the run.
constexpr int64_t kMaxFoldedElements = 4096;

/// The extents, if they are all numbers and hold few enough elements to fold.
[[nodiscard]] std::optional<std::vector<int64_t>> foldable_extents(const Shape& shape);

/// The elements of a float constant that is small enough to fold.
[[nodiscard]] std::optional<std::vector<float>> foldable_floats(const Graph& graph, ValueId value);

/// The element of a tensor of shape `from` that broadcasts to element `index` of one of shape `to`.
/// Both shapes are constant.
[[nodiscard]] int64_t broadcast_source(const Shape& from, const Shape& to, int64_t index);

/// The product of the extents of axes [first, end).
[[nodiscard]] Dim span_of(const Shape& shape, int first, int end);

/// Nothing where the function has no symbolic form.
[[nodiscard]] std::optional<Dim> evaluate(BinaryFn fn, const Dim& a, const Dim& b);
[[nodiscard]] Dim evaluate(UnaryFn fn, const Dim& x);

}  // namespace minnow
