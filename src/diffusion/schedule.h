#pragma once

#include <cstdint>
#include <vector>

namespace minnow::diffusion {

/// Flow matching's noise level before each step, from 1 down to 0.02, and then 0. Larger pictures,
/// which have more `latent_pixels`, spend more of their steps at high levels.
[[nodiscard]] std::vector<float> noise_levels(int steps, int64_t latent_pixels);

}  // namespace minnow::diffusion
