#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/content_id.h"

namespace minnow::image {

/// Pictures beyond these are refused before any memory is taken for them.
constexpr int kMaxSide = 65535;
constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct Size {
  int width = 0;
  int height = 0;

  [[nodiscard]] int64_t area() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

/// Pillow's filters of the same names.
enum class Filter : uint8_t { kBilinear, kBicubic, kLanczos };

/// A size to resample to, and how.
struct Scaling {
  Size size;
  Filter filter = Filter::kBicubic;
};

/// 8-bit pixels, row by row from the top, with no padding. Alpha is not premultiplied.
struct Image {
  int width = 0;
  int height = 0;
  int channels = 3;  // 3 is RGB, 4 is RGBA.
  std::vector<uint8_t> pixels;
  /// The size of the photo, if it was scaled for a model as it was decoded. The model measures this
  /// one, because fitting a size that is already fitted may change it again.
  std::optional<Size> scaled_from;

  [[nodiscard]] Size original_size() const { return scaled_from.value_or(Size{width, height}); }
  [[nodiscard]] size_t stride() const { return static_cast<size_t>(width) * channels; }
  [[nodiscard]] uint8_t* row(int y) { return pixels.data() + y * stride(); }
  [[nodiscard]] const uint8_t* row(int y) const { return pixels.data() + y * stride(); }

  bool operator==(const Image&) const = default;
};

/// Throws kInvalidArgument if such a picture would be empty or beyond the limits.
void validate_size(int64_t width, int64_t height);

/// A picture of zeros, of a valid size.
[[nodiscard]] Image make_image(int64_t width, int64_t height, int channels = 3);

/// Throws kInvalidArgument unless the size is within the limits and matches the pixels.
void validate(const Image& image);

/// RGB, with any transparency laid over white.
[[nodiscard]] Image over_white(Image image);

/// Resampling, antialiased when shrinking. The bytes equal those of Pillow's `resize(size, filter)`
/// for RGB. Alpha is resampled as one more channel.
[[nodiscard]] Image resize(const Image& image, int width, int height,
                           Filter filter = Filter::kBicubic);

/// Depends on the sizes and every pixel.
[[nodiscard]] ContentId content_id(const Image& image);

}  // namespace minnow::image
