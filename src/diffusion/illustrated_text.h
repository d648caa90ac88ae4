#pragma once

#include <span>
#include <string_view>

#include "diffusion/references.h"
#include "diffusion/vision_tower.h"

namespace minnow::diffusion {

/// Runs the text encoder on a prompt that the pictures come before. The result's references have
/// only their `row`.
///
/// The encoder's graph takes tokens alone, so the places for the pictures' rows are found by its
/// dataflow. A vision tower therefore serves any export of the same encoder.
[[nodiscard]] IllustratedPrompt encode_with_pictures(const Bundle& bundle, const Device& device,
                                                     std::string_view prompt,
                                                     std::span<const SeenPicture> pictures,
                                                     const CancelToken* cancel);

}  // namespace minnow::diffusion
