#include "image/image.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/hash.h"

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

Image orient(Image image, int orientation) {
  validate(image);
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int channels = image.channels;
  Image upright = transposed ? make_image(image.height, image.width, channels)
                             : make_image(image.width, image.height, channels);
  for (int y = 0; y < upright.height; ++y) {
    uint8_t* out = upright.row(y);
    for (int x = 0; x < upright.width; ++x) {
      const int across = transposed ? y : x;
      const int down = transposed ? x : y;
      const size_t column = from_right ? image.width - 1 - across : across;
      const int row = from_bottom ? image.height - 1 - down : down;
      out = std::copy_n(image.row(row) + column * channels, channels, out);
    }
  }
  return upright;
}

uint64_t content_hash(const Image& image) {
  const uint64_t shape =
      hash_number(image.width, hash_number(image.height, hash_number(image.channels)));
  return hash_bytes(std::as_bytes(std::span(image.pixels)), shape);
}

}  // namespace minnow::image
