#include "diffusion/canvas.h"

#include <algorithm>
#include <utility>

namespace minnow::diffusion {

Canvas::Canvas(const Sources& sources, const Grid& grid, std::vector<float> start,
               std::vector<float> noise)
    : start_(std::move(start)),
      noise_(std::move(noise)),
      painted_(latent_mask(sources.mask, grid)) {}

std::vector<float> Canvas::at(float level) const {
  std::vector<float> latents = noise_;
  for (size_t i = 0; i < start_.size(); ++i) latents[i] = noised(i, level);
  return latents;
}

void Canvas::hold_unmasked(std::span<float> latents, float level) const {
  if (painted_.empty()) return;
  const size_t channels = latents.size() / painted_.size();
  for (size_t i = 0; i < latents.size(); ++i) {
    if (painted_[i / channels] == 0) latents[i] = noised(i, level);
  }
}

void copy_unmasked(const Sources& sources, image::Image& picture) {
  if (!sources.copies_unmasked) return;
  for (size_t pixel = 0; pixel < sources.mask.size(); ++pixel) {
    if (sources.mask[pixel] != 0) continue;
    std::copy_n(&sources.start->pixels[4 * pixel], 4, &picture.pixels[4 * pixel]);
  }
}

}  // namespace minnow::diffusion
