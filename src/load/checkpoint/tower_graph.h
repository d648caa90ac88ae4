#pragma once

#include <cstdint>

#include "graph/graph.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/decoder_graph.h"

namespace minnow::load {

inline constexpr const char* kDeepstackBlocksKey = "deepstack_visual_indexes";

/// The side of the tower's square table of learned positions.
[[nodiscard]] int64_t position_table_side(const Checkpoint& checkpoint);

/// The vision tower of Qwen3-VL and Qwen3.5, with the inputs that MNN gives it. For P patches:
///
///   patches         f32 [P, channels * frames * 16 * 16]   ordered by 2 x 2 group
///   position_ids    i32 [2, P]                             row and column
///   attention_mask  f32 [1, P, P]                          zeros; only for Host::kMnn
///   idx_tensor      i32 [4, P]                             neighbouring cells of the table
///   weight_tensor   f32 [4, P]                             their bilinear weights
///   -> image_embeds f32 [P / 4, 1, the decoder's width]
///   -> deepstack_feature  f32 [layers, P / 4, that width]  only if the decoder takes it
[[nodiscard]] Graph build_tower(const Checkpoint& checkpoint, const TensorSource& tensors,
                                Host host);

}  // namespace minnow::load
