#include "image/codecs/codecs.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>

#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view name;
};

constexpr auto kOtherFormats = std::to_array<Signature>({
    {0, "GIF8", "GIF"},
    {0, "BM", "BMP"},
    {0, "II*\0"sv, "TIFF"},
    {0, "MM\0*"sv, "TIFF"},
    {4, "ftyphei", "HEIC"},
    {4, "ftyphev", "HEIC"},
    {4, "ftypmif1", "HEIF"},
    {4, "ftypavi", "AVIF"},
    {4, "ftyp", "MP4 video"},
    {0, "\xFF\x0A", "JPEG XL"},
    {4, "JXL ", "JPEG XL"},
    {4, "jP  ", "JPEG 2000"},
    {0, "8BPS", "Photoshop"},
    {0, "%PDF", "PDF"},
    {0, "<svg", "SVG"},
    {0, "<?xml", "SVG or other XML"},
});

bool has_at(std::string_view bytes, size_t offset, std::string_view expected) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(expected);
}

Error unknown_format(std::string_view bytes) {
  if (bytes.empty()) return {ErrorCode::kInvalidArgument, "the picture's file is empty"};
  for (const Signature& other : kOtherFormats) {
    if (!has_at(bytes, other.offset, other.bytes)) continue;
    return {ErrorCode::kInvalidArgument, "{} is not supported; save it as JPEG, PNG or WebP",
            other.name};
  }
  return {ErrorCode::kInvalidArgument, "this is not a JPEG, PNG or WebP picture"};
}

/// 1, which is upright, when the tag is absent or unreadable.
int exif_orientation(std::string exif) {
  if (exif.empty()) return 1;
  if (!exif.starts_with(kExifHeader)) exif.insert(0, kExifHeader);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(unsigned_data(exif), exif.size()), exif_data_unref);
  if (!data) return 1;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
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

Decoded decode_stored(std::string_view bytes) {
  const std::optional<Format> format = format_of(bytes);
  if (!format) throw unknown_format(bytes);
  if (format == Format::kJpeg) return decode_jpeg(bytes);
  return format == Format::kPng ? decode_png(bytes) : decode_webp(bytes);
}

}  // namespace

Error damaged(std::string_view format, std::string_view reason) {
  return {ErrorCode::kInvalidArgument, "the {} picture is damaged ({})", format, reason};
}

void check_declared_size(std::string_view format, int64_t width, int64_t height, size_t file_bytes,
                         int64_t pixels_per_byte) {
  validate_size(width, height);
  if (width * height / pixels_per_byte > static_cast<int64_t>(file_bytes)) {
    throw damaged(format,
                  fmt::format("{} bytes cannot hold {} x {} pixels", file_bytes, width, height));
  }
}

Image decode(std::string_view bytes, std::string_view name) {
  try {
    Decoded decoded = decode_stored(bytes);
    return orient(std::move(decoded.image), exif_orientation(std::move(decoded.exif)));
  } catch (const Error& error) {
    throw error.within(name);
  }
}

std::string encode(const Image& image, Format format, const EncodeOptions& options) {
  validate(image);
  if (options.quality < 1 || options.quality > 100) {
    throw Error(ErrorCode::kInvalidArgument, "the quality must be 1 to 100, not {}",
                options.quality);
  }
  if (format == Format::kJpeg) return encode_jpeg(over_white(image), options);
  return format == Format::kPng ? encode_png(image, options) : encode_webp(image, options);
}

}  // namespace minnow::image
