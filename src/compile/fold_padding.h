#pragma once

#include "graph/graph.h"

namespace minnow {

/// Makes zeros that are added around a picture part of the convolution that reads it. That saves a
/// copy, and keeps the picture's height a multiple of its rows, so that it can run in bands.
[[nodiscard]] Graph fold_padding(const Graph& graph);

}  // namespace minnow
