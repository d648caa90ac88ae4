#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "image/format.h"
#include "image/image.h"

namespace minnow::image {

/// Decodes by content and turns the picture upright. It is RGBA only if the file has transparency.
/// An animation gives its first frame; colour profiles are ignored. Damage, absurd dimensions and
/// other formats throw kInvalidArgument, with `name`.
[[nodiscard]] Image decode(std::string_view bytes, std::string_view name);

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
