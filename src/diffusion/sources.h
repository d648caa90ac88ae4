#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "diffusion/bundle.h"
#include "diffusion/noise.h"
#include "image/image.h"

namespace minnow::diffusion {

constexpr int kMaxReferences = 10;

/// RGBA, with sides that are multiples of 32.
using SourcePicture = std::shared_ptr<const image::Image>;

/// The pictures that a render is made from, already at their sizes.
struct Sources {
  /// If set, the render begins from this picture under some noise. It has the render's size.
  SourcePicture start;
  /// The share of the schedule that runs, from 0 to 1: its end, where the noise is low.
  double strength = 1;
  /// Empty, or for each pixel of `start`, whether it is painted anew (1) or held (0).
  std::vector<uint8_t> mask;
  /// Whether held pixels are copied from `start` at the end, rather than decoded with the rest.
  bool copies_unmasked = false;
  /// The pictures that the prompt is about, for an edit.
  std::vector<SourcePicture> references;

  /// Empty if there are no references, and otherwise a cryptographic hash of them.
  [[nodiscard]] std::string references_digest() const;

  /// What the noise is drawn from. An edit that starts from the noise which made its reference only
  /// sharpens that picture. So references choose another stream, and an edit of an edit yet
  /// another.
  [[nodiscard]] Seed noise_seed(const Seed& seed) const;

  /// How many of a schedule's first `steps` the strength leaves out.
  [[nodiscard]] int steps_left_out(int steps) const;

  /// Throws kInvalidArgument unless they suit each other and a render of `grid`.
  void validate(const Grid& grid) const;

  /// Names and values that tell these sources from any others; none if there are no pictures.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> settings() const;
};

[[nodiscard]] inline Grid grid_of(const image::Image& picture) {
  return {picture.height / kLatentScale, picture.width / kLatentScale};
}

/// For each latent pixel, the mask at the top left corner of its square, as diffusers takes it.
[[nodiscard]] std::vector<uint8_t> latent_mask(const std::vector<uint8_t>& mask, const Grid& grid);

}  // namespace minnow::diffusion
