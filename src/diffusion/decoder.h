#pragma once

#include <span>
#include <vector>

#include "diffusion/band_runner.h"
#include "image/image.h"

namespace minnow::diffusion {

constexpr int64_t kDefaultBandBytes = int64_t{1} << 30;

/// The VAE's decoder, from latents to pixels.
class Decoder {
 public:
  /// Checks the graph, but loads nothing. `band_bytes` bounds the arena of one band of rows.
  Decoder(const Bundle& bundle, Device device, int64_t band_bytes = kDefaultBandBytes);

  /// `latents` is [pixels, channels], as the transformer leaves it. The picture is RGBA.
  [[nodiscard]] image::Image decode(std::span<const float> latents, const Grid& grid,
                                    const Monitor& monitor) const;

  [[nodiscard]] const BandRunner& bands() const { return bands_; }

 private:
  BandRunner bands_;
};

}  // namespace minnow::diffusion
