#pragma once

#include <span>
#include <vector>

#include "diffusion/sources.h"

namespace minnow::diffusion {

/// What a render is painted on: noise alone, or a starting picture under it. All latents are
/// [pixels, channels].
class Canvas {
 public:
  /// `start` has the latents of `sources.start`, or is empty.
  Canvas(const Sources& sources, const Grid& grid, std::vector<float> start,
         std::vector<float> noise);

  /// The latents before a first step at that noise level.
  [[nodiscard]] std::vector<float> at(float level) const;

  /// Sets the pixels outside any mask to those of the starting picture at that noise level.
  void hold_unmasked(std::span<float> latents, float level) const;

 private:
  [[nodiscard]] float noised(size_t index, float level) const {
    return level * noise_[index] + (1 - level) * start_[index];
  }

  std::vector<float> start_;
  std::vector<float> noise_;
  std::vector<uint8_t> painted_;  // For each latent pixel; empty if all are.
};

/// Copies the pixels outside the mask from the starting picture, if the sources ask for that.
void copy_unmasked(const Sources& sources, image::Image& picture);

}  // namespace minnow::diffusion
