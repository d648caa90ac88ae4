#pragma once

#include <cstdint>
#include <string_view>

namespace minnow::image {

/// A format that Minnow reads.
struct FileKind {
  std::string_view name;
  std::string_view media_type;
  const char* loader;            // A function of libvips.
  bool is_read_by_rows = false;  // Unless it is interlaced.
  /// The most that the format can pack, or 0 if it has no such bound.
  int64_t pixels_per_byte = 0;
};

/// Each block of 8 x 8 pixels takes at least one bit.
inline constexpr FileKind kJpegFile{"JPEG", "image/jpeg", "vips_jpegload_buffer", true, 512};
/// Deflate packs at most 1,032 bytes into one, and a pixel may be one bit.
inline constexpr FileKind kPngFile{"PNG", "image/png", "vips_pngload_buffer", true,
                                   int64_t{1032} * 8};
inline constexpr FileKind kWebpFile{"WebP", "image/webp", "vips_webpload_buffer"};

/// Judged by the first bytes. libvips is never left to judge, since it would also take SVG, PDF and
/// others whose readers are not safe for strangers' files. Those throw kInvalidArgument, by name.
[[nodiscard]] const FileKind& file_kind(std::string_view bytes);

/// Whether it is one of those kinds, rather than text that happens to start like one.
[[nodiscard]] bool is_picture_file(std::string_view bytes);

}  // namespace minnow::image
