#include "image/codecs/decoder.h"

#include <algorithm>
#include <array>
#include <string>

#include "image/codecs/formats.h"

namespace minnow::image {

Error damage(const FileKind& kind, std::string_view reason) {
  return {ErrorCode::kInvalidArgument, "the {} picture is damaged ({})", kind.name, reason};
}

bool is_harmless_jpeg_warning(std::string_view warning) {
  constexpr auto kHarmless =
      std::to_array<std::string_view>({"extraneous bytes", "Invalid SOS parameters", "unknown JFIF",
                                       "Unknown Adobe color transform"});
  return std::ranges::any_of(
      kHarmless, [&](std::string_view text) { return warning.find(text) != std::string::npos; });
}

int exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  if (exif.starts_with("Exif")) exif.remove_prefix(std::min<size_t>(exif.size(), 6));
  const auto number = [&](size_t at, size_t size) -> uint32_t {
    if (at + size > exif.size()) return 0;
    std::string bytes(exif.substr(at, size));
    if (exif.starts_with("II")) std::ranges::reverse(bytes);
    return big_endian_number(bytes);
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == 4 ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace minnow::image
