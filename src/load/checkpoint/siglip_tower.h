#pragma once

#include "graph/graph.h"
#include "load/checkpoint/checkpoint.h"

// SigLIP's vision transformer, and the connectors that turn its patches into a decoder's rows. Each
// graph takes one tile, as vision::TileEncoder feeds it. In SmolVLM-256M:
//
//   512 x 512 pixels  ->  32 x 32 patches of 768  ->  8 x 8 groups of 12,288  ->  64 rows of 576

namespace minnow::load {

/// SmolVLM and Idefics3: each square group of patches is joined into one row, and projected.
[[nodiscard]] Graph build_smolvlm_tower(const Checkpoint& checkpoint, const TensorSource& tensors);

/// Gemma 3: each group is averaged, normalised and projected.
[[nodiscard]] Graph build_gemma3_tower(const Checkpoint& checkpoint, const TensorSource& tensors);

}  // namespace minnow::load
