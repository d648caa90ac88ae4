#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace minnow {

/// The first half of compile(): finds the attention, rotations, norms and upsampling that an
/// exporter spelled out, and settles layouts. For callers that go on to split the graph; near
/// misses are added to `notes`. Applying it again changes nothing.
[[nodiscard]] Graph recognise(Graph graph, std::vector<std::string>& notes);

}  // namespace minnow
