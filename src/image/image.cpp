#include "image/image.h"

#include <array>
#include <span>

#include "base/error.h"

namespace minnow::image {
namespace {

size_t checked_size(int64_t width, int64_t height, int channels) {
  if (channels != 3 && channels != 4) {
    throw Error(ErrorCode::kInvalidArgument, "a picture needs 3 or 4 channels, not {}", channels);
  }
  validate_size(width, height);
  return static_cast<size_t>(width * height * channels);
}

}  // namespace

void validate_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) {
    throw Error(ErrorCode::kInvalidArgument, "a picture of {} x {} pixels is empty", width, height);
  }
  if (width > kMaxSide || height > kMaxSide || width * height > kMaxPixels) {
    throw Error(ErrorCode::kInvalidArgument,
                "a picture of {} x {} pixels is too large; the limits are {} a side and {} in all",
                width, height, kMaxSide, kMaxPixels);
  }
}

Image make_image(int64_t width, int64_t height, int channels) {
  const size_t size = checked_size(width, height, channels);
  return {static_cast<int>(width), static_cast<int>(height), channels, std::vector<uint8_t>(size)};
}

void validate(const Image& image) {
  const size_t size = checked_size(image.width, image.height, image.channels);
  if (image.pixels.size() != size) {
    throw Error(ErrorCode::kInvalidArgument, "a picture of {} x {} x {} needs {} bytes, not {}",
                image.width, image.height, image.channels, size, image.pixels.size());
  }
}

Image over_white(Image image) {
  validate(image);
  if (image.channels == 3) return image;
  const size_t count = image.pixels.size() / 4;
  uint8_t* pixels = image.pixels.data();
  for (size_t i = 0; i < count; ++i) {
    const int alpha = pixels[4 * i + 3];
    for (size_t c = 0; c < 3; ++c) {
      const int blend = pixels[4 * i + c] * alpha + 255 * (255 - alpha);
      pixels[3 * i + c] = static_cast<uint8_t>((blend + 127) / 255);
    }
  }
  image.channels = 3;
  image.pixels.resize(3 * count);
  return image;
}

ContentId content_id(const Image& image) {
  const Size original = image.original_size();
  const std::array shape{image.width, image.height, image.channels, original.width,
                         original.height};
  return ContentHasher()
      .add(std::as_bytes(std::span(shape)))
      .add(std::as_bytes(std::span(image.pixels)))
      .finish();
}

}  // namespace minnow::image
