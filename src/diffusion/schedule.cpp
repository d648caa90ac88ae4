#include "diffusion/schedule.h"

#include <cmath>

namespace minnow::diffusion {

std::vector<float> noise_levels(int steps, int64_t latent_pixels) {
  constexpr float kLastLevel = 0.02F;
  // The shift's exponent is 0.5 at 256 pixels and 0.9 at 8,192.
  const double exponent = 0.5 + 0.4 * static_cast<double>(latent_pixels - 256) / (8192 - 256);
  const auto shift = static_cast<float>(std::exp(exponent));
  std::vector<float> levels(steps + 1);
  for (int step = 0; step < steps; ++step) {
    const auto ramp = static_cast<float>(1 - static_cast<double>(step) / steps);
    levels[step] = shift / (shift + (1 / ramp - 1));
  }
  // A single step starts at 1, and has nothing to stretch.
  const float stretch = steps == 1 ? 1 : (1 - levels[steps - 1]) / (1 - kLastLevel);
  for (int step = 0; step < steps; ++step) levels[step] = 1 - (1 - levels[step]) / stretch;
  return levels;
}

}  // namespace minnow::diffusion
