// Copies of pictures' files that say nothing of where, when or by whom they were made. What is
// copied is chosen by name, so that an unknown kind of metadata is left behind too.

#include <algorithm>
#include <array>

#include "image/codecs/codecs.h"
#include "image/codecs/formats.h"
#include "image/codecs/png_chunks.h"
#include "image/codecs/reader.h"

namespace minnow::image {
namespace {

/// `content` is what follows the segment's length.
bool segment_shapes_pixels(uint8_t marker, std::string_view content) {
  switch (marker) {
    case 0xE0: return content.starts_with("JFIF");
    case 0xE2: return content.starts_with("ICC_PROFILE");
    case 0xEE: return content.starts_with("Adobe");
    default: return marker < 0xE0;  // The rest are applications' segments and comments.
  }
}

/// An EXIF segment with that one tag.
std::string orientation_segment(int orientation) {
  using namespace std::string_literals;
  return "\xFF\xE1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08"s + "\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
         static_cast<char>(orientation) + std::string(6, '\0');
}

/// It ends with the first picture, and so leaves out a motion photo's video and further views.
std::string bare_jpeg(std::string_view bytes, int orientation) {
  std::string bare(bytes.substr(0, 2));
  if (orientation != 1) bare += orientation_segment(orientation);
  bytes.remove_prefix(2);
  while (bytes.size() > 1 && !bytes.starts_with(kJpegEnd)) {
    const auto marker = static_cast<uint8_t>(bytes[1]);
    const bool is_segment = bytes[0] == '\xFF' && bytes.size() >= 4 && marker >= 0xC0 &&
                            marker != 0xFF && (marker < 0xD0 || marker > 0xD8);
    const std::string_view piece =
        bytes.substr(0, is_segment ? 2 + std::max<size_t>(2, big_endian_number(bytes.substr(2, 2)))
                                   : bytes.find('\xFF', 1));
    if (!is_segment || segment_shapes_pixels(marker, piece.substr(4))) bare += piece;
    bytes.remove_prefix(piece.size());
  }
  return bare.append(kJpegEnd);
}

std::string bare_png(std::string_view bytes) {
  constexpr auto kKept = std::to_array<std::string_view>(
      {"IHDR", "PLTE", "tRNS", "iCCP", "sRGB", "gAMA", "cHRM", "IDAT", "IEND"});
  std::string bare(bytes.substr(0, kPngSignatureBytes));
  for_each_png_chunk(bytes, [&](std::string_view type, std::string_view chunk) {
    if (std::ranges::count(kKept, type) > 0) bare += chunk;
  });
  return bare;
}

}  // namespace

EncodedPicture without_metadata(std::string_view bytes, std::string_view name) {
  const int orientation = naming(name, [&] { return Reader(bytes).orientation(); });
  const FileKind* kind = &file_kind(bytes);
  if (kind == &kJpegFile) return {Format::kJpeg, bare_jpeg(bytes, orientation)};
  if (kind == &kPngFile && orientation == 1) return {Format::kPng, bare_png(bytes)};
  return {Format::kPng, encode(decode(bytes, name), Format::kPng)};
}

}  // namespace minnow::image
