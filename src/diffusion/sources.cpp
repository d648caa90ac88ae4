#include "diffusion/sources.h"

#include <algorithm>
#include <span>

#include "base/error.h"

namespace minnow::diffusion {
namespace {

std::string short_digest(const ContentId& id) { return to_hex(id).substr(0, 32); }

}  // namespace

std::string Sources::references_digest() const {
  if (references.empty()) return {};
  ContentHasher all;
  for (const SourcePicture& reference : references) all.add(to_hex(image::content_id(*reference)));
  return short_digest(all.finish());
}

Seed Sources::noise_seed(const Seed& seed) const {
  if (references.empty()) return seed;
  return seed.spawn(
      static_cast<uint32_t>(std::stoul(references_digest().substr(0, 8), nullptr, 16)));
}

int Sources::steps_left_out(int steps) const {
  // The order of operations is diffusers', since a last bit can decide the count.
  const auto left_out = static_cast<int>(steps - steps * std::clamp(strength, 0.0, 1.0));
  // The first step starts from pure noise, so a render that ran it would ignore the picture.
  return strength < 1 && steps > 1 ? std::max(left_out, 1) : left_out;
}

void Sources::validate(const Grid& grid) const {
  if (!(strength >= 0 && strength <= 1)) {
    throw Error(ErrorCode::kInvalidArgument, "the strength must be from 0 to 1, not {}", strength);
  }
  const int64_t width = grid.width * kLatentScale;
  const int64_t height = grid.height * kLatentScale;
  const bool start_fits =
      start ? start->width == width && start->height == height && start->channels == 4
            : strength == 1 && mask.empty();
  if (!start_fits || (!mask.empty() && std::ssize(mask) != width * height)) {
    throw Error(ErrorCode::kInvalidArgument,
                "a strength or a mask needs a starting picture, in RGBA and of the render's size");
  }
  const auto fits = [](const SourcePicture& reference) {
    constexpr int64_t kSlotSide = 2 * kLatentScale;
    return reference && reference->channels == 4 && reference->width % kSlotSide == 0 &&
           reference->height % kSlotSide == 0;
  };
  if (std::ssize(references) > kMaxReferences || !std::ranges::all_of(references, fits)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "an edit takes up to {} references, in RGBA and with sides that are multiples of 32",
        kMaxReferences);
  }
}

std::vector<std::pair<std::string, std::string>> Sources::settings() const {
  std::vector<std::pair<std::string, std::string>> named;
  if (start) {
    named.emplace_back("init_image", short_digest(image::content_id(*start)));
    named.emplace_back("strength", fmt::format("{}", strength));
  }
  if (!mask.empty()) {
    named.emplace_back("mask",
                       short_digest(ContentHasher().add(std::as_bytes(std::span(mask))).finish()));
  }
  if (copies_unmasked) named.emplace_back("keep_unmasked", "on");
  if (!references.empty()) named.emplace_back("images", references_digest());
  return named;
}

std::vector<uint8_t> latent_mask(const std::vector<uint8_t>& mask, const Grid& grid) {
  std::vector<uint8_t> sampled(mask.empty() ? 0 : grid.pixels());
  for (int64_t pixel = 0; pixel < std::ssize(sampled); ++pixel) {
    const int64_t line = pixel / grid.width * kLatentScale;
    sampled[pixel] = mask[(line * grid.width + pixel % grid.width) * kLatentScale];
  }
  return sampled;
}

}  // namespace minnow::diffusion
