#pragma once

#include "graph/graph.h"

namespace minnow::load {

/// Exporters up to 3.0.5 keep only the last row before the final norm, and write the rest of the
/// graph for that one row. This takes the cut out, so that each output has a row for each of
/// `rows`, as drafting, batching and scoring need. Any other graph is returned as it is.
[[nodiscard]] Graph with_every_row(Graph decoder, const Dim& rows);

}  // namespace minnow::load
