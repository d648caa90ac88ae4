#pragma once

// What each format's file gives to codecs.cpp.

#include <string>
#include <string_view>

#include "base/error.h"
#include "image/codecs/codecs.h"

namespace minnow::image {

struct Decoded {
  Image image;  // As stored, not yet upright.
  std::string exif;
};

[[nodiscard]] Decoded decode_jpeg(std::string_view bytes);
[[nodiscard]] Decoded decode_png(std::string_view bytes);
[[nodiscard]] Decoded decode_webp(std::string_view bytes);

[[nodiscard]] std::string encode_jpeg(const Image& image, const EncodeOptions& options);
[[nodiscard]] std::string encode_png(const Image& image, const EncodeOptions& options);
[[nodiscard]] std::string encode_webp(const Image& image, const EncodeOptions& options);

/// The options' text as XMP, with values cut as far as needed.
[[nodiscard]] std::string xmp_packet(const EncodeOptions& options, size_t max_bytes);

[[nodiscard]] Error damaged(std::string_view format, std::string_view reason);

/// Refuses a size beyond the limits, or one that `file_bytes` cannot hold when the format packs at
/// most `pixels_per_byte`.
void check_declared_size(std::string_view format, int64_t width, int64_t height, size_t file_bytes,
                         int64_t pixels_per_byte);

/// Precedes the TIFF data of EXIF in a JPEG, and sometimes in a WebP.
constexpr std::string_view kExifHeader{"Exif\0\0", 6};

[[nodiscard]] inline const uint8_t* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

}  // namespace minnow::image
