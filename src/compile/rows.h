#pragma once

#include <optional>

#include "graph/graph.h"

// Which ops treat rows independently: the fact on which batching, trimming rows, sharing a prefix
// and working in bands all rest.

namespace minnow {

/// A tensor seen as [outer, rows, inner], with the rows outermost within `axis`.
struct RowLayout {
  int axis = 0;
  Dim outer;
  Dim inner;
};

[[nodiscard]] bool has_rows(const Shape& shape, const Dim& rows);

/// Nothing unless exactly one extent depends on the symbol `rows`, and is a multiple of it.
[[nodiscard]] std::optional<RowLayout> row_layout(const Shape& shape, const Dim& rows);

/// Whether each row of the node's outputs is made from the same row of its inputs alone, and in the
/// same way wherever it lies and however many there are. False when in doubt.
[[nodiscard]] bool treats_rows_independently(const Graph& graph, const Node& node, const Dim& rows);

/// How many rows on either side an output row also depends on: 0 if the node treats rows
/// independently, and a fraction where a row is several lines of pixels. Nothing if it may depend
/// on any row, or on where it lies.
[[nodiscard]] std::optional<double> row_halo(const Graph& graph, const Node& node, const Dim& rows);

}  // namespace minnow
