#pragma once

// What the files of this folder share.

#include <string>
#include <string_view>

#include "base/error.h"
#include "image/codecs/codecs.h"

namespace minnow::image {

[[nodiscard]] std::string encode_jpeg(const Image& image, const EncodeOptions& options);
[[nodiscard]] std::string encode_png(const Image& image, const EncodeOptions& options);
[[nodiscard]] std::string encode_webp(const Image& image, const EncodeOptions& options);

/// The options' text as XMP, with values cut as far as needed.
[[nodiscard]] std::string xmp_packet(const EncodeOptions& options, size_t max_bytes);

/// The marker that closes a JPEG.
constexpr std::string_view kJpegEnd = "\xFF\xD9";

/// What `read` returns. An error that it throws gets the file's `name`.
template <typename Read>
auto naming(std::string_view name, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw error.within(name);
  }
}

[[nodiscard]] inline uint32_t big_endian_number(std::string_view bytes) {
  uint32_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

[[nodiscard]] inline const uint8_t* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

}  // namespace minnow::image
