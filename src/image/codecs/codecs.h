#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "image/format.h"
#include "image/image.h"

namespace minnow::image {

// Pictures' files. JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP and TIFF are read, and told apart by their
// content. Damage, absurd dimensions and other formats throw kInvalidArgument, with `name`. Threads
// take turns at reading.

/// The picture in sRGB, and upright. It is RGBA only if the file has transparency. A file of
/// several frames or pages gives its first.
[[nodiscard]] Image decode(std::string_view bytes, std::string_view name);

/// decode(), over_white() and resize() in one, which never holds the picture at its full size
/// unless the format's decoder does. The result has `scaled_from`.
[[nodiscard]] Image decode_scaled(std::string_view bytes, std::string_view name, Scaling scaling);

/// The same for decode() and resize_with_alpha().
[[nodiscard]] Image decode_with_alpha(std::string_view bytes, std::string_view name,
                                      Scaling scaling);

/// The size that decode() would give, from the header alone.
[[nodiscard]] Size measure(std::string_view bytes, std::string_view name);

/// Such as "image/heic". It reads the whole file, and throws what decode() would.
[[nodiscard]] std::string_view verified_media_type(std::string_view bytes, std::string_view name);

struct EncodedPicture {
  Format format = Format::kPng;
  std::string bytes;
};

/// A file that decodes to exactly the same picture, and holds no location, date, name or comment.
/// A JPEG stays one, and anything else becomes a PNG.
[[nodiscard]] EncodedPicture without_metadata(std::string_view bytes, std::string_view name);

struct EncodeOptions {
  int quality = 95;  // 1 to 100, for JPEG and WebP. At 100, WebP is lossless.
  /// Keywords (1 to 79 ASCII characters) and UTF-8 values. PNG keeps them as text chunks, and
  /// the others as XMP, where a JPEG has room for 64 KB and longer values are cut.
  std::vector<std::pair<std::string, std::string>> text;
};

/// The bytes of a file. JPEG has no transparency, which is laid over white.
[[nodiscard]] std::string encode(const Image& image, Format format,
                                 const EncodeOptions& options = {});

}  // namespace minnow::image
