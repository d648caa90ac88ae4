#pragma once

#include <array>
#include <span>
#include <vector>

#include "diffusion/decoder.h"

namespace minnow::diffusion {

/// A stand-in for the decoder that costs next to nothing: an affine map from each latent pixel to
/// the mean colour of its square of the picture.
class Previewer {
 public:
  /// The least-squares fit to `picture`, which is what `latents` [pixels, channels] decode to.
  Previewer(std::span<const float> latents, const image::Image& picture);

  /// Fits to one decode of 256 x 256 pixels, sampled from an `estimate` of the final latents.
  [[nodiscard]] static Previewer fit(const Decoder& decoder, std::span<const float> estimate,
                                     const Grid& grid, const CancelToken* cancel);

  /// RGB, with one pixel for each latent pixel.
  [[nodiscard]] image::Image draw(std::span<const float> latents, const Grid& grid) const;

 private:
  std::vector<std::array<double, 3>> colours_;  // What each channel adds; last, the constant.
};

}  // namespace minnow::diffusion
