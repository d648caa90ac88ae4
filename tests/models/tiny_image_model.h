#pragma once

#include <cstdint>
#include <filesystem>

namespace minnow::test {

/// A Qwen-Image bundle with the published inputs and outputs, a few channels and random weights.
/// The spellings change how it is written and not what it computes.
struct TinyImageModel {
  enum class Rotation : uint8_t {
    kPairs,     // (even * cos - odd * sin, even * sin + odd * cos).
    kPartners,  // x * cos + (-odd, even) * sin, with each angle repeated.
    kMatrices,  // A 2 x 2 matrix for each pair.
  };
  enum class Upsampling : uint8_t { kInterp, kHalfPixelInterp, kBroadcast };

  uint32_t seed = 1;
  int blocks = 2;

  Rotation rotation = Rotation::kPairs;
  Upsampling upsampling = Upsampling::kInterp;
  /// As from an fp16 export: casts, and clips to 65,504 after each block and on the mask.
  bool clips = false;
  bool mask_per_head = false;
  /// A NaN among attention's weights becomes 0.
  bool guards_softmax = false;

  /// Another model, whose text rows change from step to step.
  bool text_sees_level = false;
};

constexpr int kTinyImageTextWidth = 32;

/// Makes the folder, and returns it.
std::filesystem::path write_tiny_image_bundle(const std::filesystem::path& folder,
                                              const TinyImageModel& model = {});

}  // namespace minnow::test
