#pragma once

#include <optional>

#include "graph/graph.h"

// Running the first rows of a stateless transformer once, when they never see the rows after them
// and so cannot change. Both functions take a graph that has been through recognise(), in which the
// symbol `rows` counts the rows.

namespace minnow {

/// The first node that mixes rows and is not an Attention among them; or null, and then the graph
/// can be split.
[[nodiscard]] const Node* find_prefix_obstacle(const Graph& graph, const Dim& rows);

/// The graph for the prefix alone. Its outputs become the keys, then the values, of each Attention.
[[nodiscard]] Graph output_keys(Graph graph);

/// The graph for the other rows. It gains a symbol, the length of the prefix, and after its own
/// inputs one for each output of output_keys(). If its Attention is causal, one more comes before
/// those and replaces the rule: a mask [rows, prefix + rows].
[[nodiscard]] Graph input_keys(const Graph& graph);

}  // namespace minnow
