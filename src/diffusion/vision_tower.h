#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "diffusion/bundle.h"
#include "diffusion/device.h"
#include "image/image.h"
#include "vision/patches.h"

namespace minnow::diffusion {

inline constexpr const char* kVisionTowerFile = "vision_encoder.mnn";
inline constexpr const char* kVisionConfigFile = "vision_config.json";

/// What the text encoder is told of one reference. It has a slot for each 32 x 32 pixels.
struct SeenPicture {
  vision::PictureGrid slots;
  /// Each is [slots, text width]. The first replaces the slots' embeddings, and the others are
  /// added to them after the encoder's first layers, in order.
  std::vector<std::vector<float>> planes;
};

/// For a bundle that has no tower. It tells the way to get one.
[[nodiscard]] Error missing_tower_error();

/// The text of kVisionConfigFile for a tower that takes pictures in that format.
[[nodiscard]] std::string vision_config_text(const vision::PatchFormat& format);

/// The vision tower of the text encoder, Qwen3-VL.
class VisionTower {
 public:
  /// Opens and checks the graph, but loads nothing. Throws kUnsupported, with the way to get one,
  /// if the bundle has none.
  VisionTower(const Bundle& bundle, Device device);

  /// The fewest pixels that the model is shown.
  [[nodiscard]] int64_t least_pixels() const { return format_.min_pixels; }

  /// The picture's sides are multiples of 32, and it is seen at that size, over white.
  [[nodiscard]] SeenPicture see(const image::Image& picture, const CancelToken* cancel) const;

  /// The bytes that see() needs beyond the weights.
  [[nodiscard]] int64_t memory_needed(const Grid& grid) const;

 private:
  Device device_;
  vision::PatchFormat format_;
  Program program_;
};

}  // namespace minnow::diffusion
