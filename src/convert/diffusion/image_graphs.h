#pragma once

#include "graph/graph.h"
#include "load/checkpoint/component.h"

// Qwen-Image 2.1's own networks, with the inputs that its bundles' hosts give them.

namespace minnow::convert {

// What those hosts assume, whatever the bundle.
constexpr int64_t kImageHeadSize = 128;
constexpr int64_t kLatentChannels = 64;
constexpr int64_t kColours = 4;
constexpr float kTextRopeTheta = 5e6F;

/// For T rows, the text's and then the picture's:
///
///   lat_joint    [1, T, 64]          zero on the text's rows
///   txt_joint    [1, T, text width]  zero on the picture's rows
///   timestep     [1]                 the noise level
///   target_mask  [1, T, 1]           0 on the text's rows and 1 on the picture's
///   cos, sin     [T, 64]             for each pair of a head
///   attn_bias    [1, 1, T, T]
///   -> sample    [1, T, 64]
[[nodiscard]] Graph build_transformer(const load::Component& transformer);

/// `latents` [1, 64, h, w] -> `image` [1, 4, 16h, 16w]. Its symbols are h and w.
[[nodiscard]] Graph build_vae_decoder(const load::Component& vae);

/// `image` [1, 4, 16h, 16w] -> `moments` [1, 128, h, w]. Its symbols are h and w.
[[nodiscard]] Graph build_vae_encoder(const load::Component& vae);

}  // namespace minnow::convert
