#include "image/file_kind.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace minnow::image {
namespace {

using namespace std::string_view_literals;

constexpr FileKind kHeicFile{"HEIC", "image/heic", "vips_heifload_buffer"};
constexpr FileKind kAvifFile{"AVIF", "image/avif", "vips_heifload_buffer"};
constexpr FileKind kGifFile{"GIF", "image/gif", "vips_gifload_buffer"};
constexpr FileKind kTiffFile{"TIFF", "image/tiff", "vips_tiffload_buffer", true};
constexpr FileKind kBmpFile{"BMP", "image/bmp", "vips_magickload_buffer"};
constexpr std::string_view kReadableKinds = "JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF";

/// How a file starts. In `pattern`, a question mark stands for any byte.
template <typename Meaning>
struct Signature {
  std::string_view pattern;
  Meaning meaning;

  [[nodiscard]] bool starts(std::string_view bytes) const {
    if (bytes.size() < pattern.size()) return false;
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '?' && pattern[i] != bytes[i]) return false;
    }
    return true;
  }
};

constexpr auto kReadable = std::to_array<Signature<const FileKind*>>({
    {"\xFF\xD8\xFF", &kJpegFile},
    {"\x89PNG", &kPngFile},
    {"RIFF????WEBP", &kWebpFile},
    {"????ftyphei", &kHeicFile},
    {"????ftyphev", &kHeicFile},
    {"????ftypmif1", &kHeicFile},
    {"????ftypmsf1", &kHeicFile},
    {"????ftypavi", &kAvifFile},
    {"GIF8", &kGifFile},
    {"II*\0"sv, &kTiffFile},
    {"MM\0*"sv, &kTiffFile},
    {"II+\0"sv, &kTiffFile},
    {"MM\0+"sv, &kTiffFile},
    {"BM?????????????\0\0\0"sv, &kBmpFile},  // The zeros are of its header's length.
});

constexpr auto kUnreadable = std::to_array<Signature<std::string_view>>({
    {"????ftyp", "MP4 video"},
    {"\xFF\x0A", "JPEG XL"},
    {"????JXL ", "JPEG XL"},
    {"????jP  ", "JPEG 2000"},
    {"8BPS", "Photoshop"},
    {"%PDF", "PDF"},
    {"<svg", "SVG"},
    {"<?xml", "SVG or other XML"},
});

}  // namespace

const FileKind& file_kind(std::string_view bytes) {
  if (bytes.empty()) throw Error(ErrorCode::kInvalidArgument, "the picture's file is empty");
  for (const auto& signature : kReadable) {
    if (signature.starts(bytes)) return *signature.meaning;
  }
  for (const auto& signature : kUnreadable) {
    if (!signature.starts(bytes)) continue;
    throw Error(ErrorCode::kInvalidArgument, "{} is not supported; save it as {}",
                signature.meaning, kReadableKinds);
  }
  throw Error(ErrorCode::kInvalidArgument, "this is not a {} picture", kReadableKinds);
}

bool is_picture_file(std::string_view bytes) {
  return bytes.find('\0') != std::string_view::npos &&
         std::ranges::any_of(kReadable,
                             [&](const auto& signature) { return signature.starts(bytes); });
}

}  // namespace minnow::image
