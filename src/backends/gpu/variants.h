#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "backends/gpu/driver.h"

namespace minnow::gpu {

/// How a work-group of gemv is laid out. All three are powers of two.
struct GemvShape {
  int threads = 64;
  int slices = 8;   // Threads that share the depth of a column.
  int columns = 2;  // Of one thread.

  friend bool operator==(const GemvShape&, const GemvShape&) = default;
};

/// Any device can run the first. The third has four runs of 64 threads, which are Adreno's
/// subgroups. The fourth lets even a subgroup of 8 add slices. The last gives each 16 bytes of most
/// matrices a thread of their own.
constexpr std::array<GemvShape, 7> kGemvShapes{{{64, 8, 2},
                                                {128, 8, 4},
                                                {256, 4, 2},
                                                {128, 32, 4},
                                                {256, 32, 2},
                                                {512, 32, 1},
                                                {1024, 128, 1}}};

/// What a product of many rows turns its inputs into.
enum class GemmKind : uint8_t { kFloats, kHalves, kDots, kMatrices };

/// The kernels that one device uses. Those that round their inputs serve only at low precision.
struct Variants {
  GemvShape gemv;
  std::optional<GemvShape> gemv_dots;  // For quantised weights, if it is set.
  bool subgroups = false;
  bool gemv_images = false;
  GemmKind gemm = GemmKind::kFloats;
  bool gemm_images = false;
  bool mapped_weights = false;  // Whether the device reads them from their file's pages.

  [[nodiscard]] bool rounds() const { return gemv_dots || gemm != GemmKind::kFloats; }
  friend bool operator==(const Variants&, const Variants&) = default;
};

/// The plain kernels, in the shape that fills this kind of device.
[[nodiscard]] Variants starting_variants(const DeviceInfo& device);

/// Whether the device has all that they need.
[[nodiscard]] bool offers(const DeviceInfo& device, const Variants& variants);

/// Words with spaces between, such as "gemv-256x32x2 subgroups gemm-dots".
[[nodiscard]] std::string to_words(const Variants& variants);
/// Throws kInvalidArgument, listing the words, if one is unknown.
[[nodiscard]] Variants variants_of(std::string_view words);

}  // namespace minnow::gpu
