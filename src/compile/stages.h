#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace minnow {

/// A part of a graph with one input and one output, each of which has a RowLayout.
struct Stage {
  Graph graph;
  /// If set, the stage can run on any band of rows: given this many more on each side, where the
  /// picture has them, the band's output is that of a run on the whole.
  std::optional<int64_t> halo;
};

/// Cuts a graph of one input and one output, which has been through recognise(), into stages that
/// run one after another. `rows` is the symbol that its pictures' heights are multiples of. There
/// is a cut after the last op that needs every row, and outside the run of such ops wherever the
/// tensor that is passed on changes size, so that each stage has a small halo.
[[nodiscard]] std::vector<Stage> split_into_stages(const Graph& graph, const Dim& rows);

}  // namespace minnow
