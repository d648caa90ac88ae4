#pragma once

#include <vector>

#include "diffusion/band_runner.h"
#include "diffusion/decoder.h"
#include "image/image.h"

namespace minnow::diffusion {

inline constexpr const char* kPictureEncoderFile = "vae_encoder.mnn";

/// The VAE's encoder, from pixels to latents.
class PictureEncoder {
 public:
  /// Opens and checks the graph, but loads nothing. Throws kUnsupported, with the remedy, if the
  /// bundle has none. `band_bytes` bounds the arena of one band of rows.
  PictureEncoder(const Bundle& bundle, Device device, int64_t band_bytes = kDefaultBandBytes / 2);

  /// The mean of the latents [pixels, channels], scaled as the transformer takes them. The picture
  /// is RGBA, with sides that are multiples of kLatentScale.
  [[nodiscard]] std::vector<float> encode(const image::Image& picture,
                                          const Monitor& monitor) const;

  /// The bytes that encode() needs beyond the weights.
  [[nodiscard]] int64_t memory_needed(const Grid& grid) const;

 private:
  BandRunner bands_;
};

}  // namespace minnow::diffusion
