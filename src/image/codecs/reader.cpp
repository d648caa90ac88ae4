#include "image/codecs/reader.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "base/memory_claims.h"
#include "image/codecs/formats.h"
#include "image/codecs/png_chunks.h"

namespace minnow::image {
namespace {

constexpr int kStripRows = 16;

/// About what a decoder takes if it holds the whole frame, as planes and then as pixels.
constexpr int64_t kFrameBytesPerPixel = 6;

/// Encoders write about ten. Each costs a pass over the whole picture, however few bytes it has.
constexpr int kMaxJpegScans = 500;

/// What libjpeg says of things that ordinary cameras and editors write, and that lose no pixel.
constexpr auto kHarmlessJpegWarnings =
    std::to_array<std::string_view>({"extraneous bytes", "Invalid SOS parameters", "unknown JFIF",
                                     "Unknown Adobe color transform"});

bool has_field(VipsImage* image, const char* name) {
  return MINNOW_VIPS(vips_image_get_typeof)(image, name) != 0;
}

bool is_of_inks(const VipsImage* image) { return image->Type == VIPS_INTERPRETATION_CMYK; }

/// Editors leave a profile behind when they change a picture to grey, say. It then means nothing.
bool has_fitting_profile(VipsImage* image) {
  constexpr size_t kSpaceOffset = 16;
  const void* profile = nullptr;
  size_t size = 0;
  if (!has_field(image, VIPS_META_ICC_NAME) ||
      MINNOW_VIPS(vips_image_get_blob)(image, VIPS_META_ICC_NAME, &profile, &size) != 0 ||
      size < kSpaceOffset) {
    return false;
  }
  const std::string_view space = is_of_inks(image) ? "CMYK" : image->Bands < 3 ? "GRAY" : "RGB ";
  return std::string_view(static_cast<const char*>(profile), size)
      .substr(kSpaceOffset)
      .starts_with(space);
}

/// The region's pixels. Inks with no profile are taken as ideal, as Pillow and browsers take them.
Image copy_strip(const VipsRegion* region) {
  const VipsRect& area = region->valid;
  const bool inks = is_of_inks(region->im);
  const int colours = inks ? 4 : 3;
  const int bands = region->im->Bands;
  Image strip = make_image(area.width, area.height, bands > colours ? 4 : 3);
  for (int y = 0; y < area.height; ++y) {
    const uint8_t* in = region->data + static_cast<ptrdiff_t>(y) * region->bpl;
    uint8_t* out = strip.row(y);
    if (!inks && bands == strip.channels) {
      std::copy_n(in, strip.stride(), out);
      continue;
    }
    for (int x = 0; x < area.width; ++x, in += bands) {
      for (int c = 0; c < 3; ++c) {
        *out++ = inks ? static_cast<uint8_t>(((255 - in[c]) * (255 - in[3]) + 127) / 255) : in[c];
      }
      if (strip.channels == 4) *out++ = in[colours];
    }
  }
  return strip;
}

}  // namespace

Reader::Reader(std::string_view bytes) : kind_(file_kind(bytes)) {
  if (&kind_ == &kPngFile) bytes = prepare_png(bytes);
  const auto load = reinterpret_cast<VipsLoader>(find_vips_function(kind_.loader));
  VipsImage* made = nullptr;
  stored_ = own(load(const_cast<char*>(bytes.data()), bytes.size(), &made, "access",
                     VIPS_ACCESS_SEQUENTIAL, "fail_on", VIPS_FAIL_ON_ERROR, nullptr),
                made);
  orientation_ = MINNOW_VIPS(vips_image_get_orientation)(stored_.get());
  check_effort(bytes);
}

Size Reader::turned(Size size) const {
  return lies_on_side() ? Size{size.height, size.width} : size;
}

void Reader::read(FunctionRef<void(Image&&)> take) {
  if (!kind_.is_read_by_rows || has_field(stored_.get(), "interlaced")) {
    require_memory(stored_size().area() * kFrameBytesPerPixel, "the picture");
  }
  const VipsOwner<VipsImage> source = in_srgb_or_inks();
  if (source->BandFmt != VIPS_FORMAT_UCHAR || source->Bands < (is_of_inks(source.get()) ? 4 : 3)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "this {} holds measurements rather than colours; save it with 8 or 16 bits a sample",
        kind_.name);
  }
  const VipsOwner<VipsRegion> region(MINNOW_VIPS(vips_region_new)(source.get()));
  if (!region) throw reported_damage();
  for (int top = 0; top < source->Ysize; top += kStripRows) {
    const VipsRect area{0, top, source->Xsize, std::min(kStripRows, source->Ysize - top)};
    if (MINNOW_VIPS(vips_region_prepare)(region.get(), &area) != 0) throw reported_damage();
    if (&kind_ == &kJpegFile) check_jpeg_warnings();
    take(copy_strip(region.get()));
  }
}

Image Reader::upright(Image picture) const {
  if (orientation_ == 1) return picture;
  const VipsOwner<VipsImage> lying(MINNOW_VIPS(vips_image_new_from_memory)(
      picture.pixels.data(), picture.pixels.size(), picture.width, picture.height, picture.channels,
      VIPS_FORMAT_UCHAR));
  MINNOW_ASSERT(lying != nullptr);
  MINNOW_VIPS(vips_image_set_int)(lying.get(), VIPS_META_ORIENTATION, orientation_);
  VipsImage* made = nullptr;
  const auto standing = own(MINNOW_VIPS(vips_autorot)(lying.get(), &made, nullptr), made);
  const VipsOwner<VipsRegion> region(MINNOW_VIPS(vips_region_new)(standing.get()));
  const VipsRect whole{0, 0, standing->Xsize, standing->Ysize};
  if (!region || MINNOW_VIPS(vips_region_prepare)(region.get(), &whole) != 0) {
    throw reported_damage();
  }
  return copy_strip(region.get());
}

// libvips refuses the largest sizes without saying why. It also overlooks an orientation that comes
// after the pixels, where ImageMagick writes it.
std::string_view Reader::prepare_png(std::string_view bytes) {
  std::optional<size_t> pixels_start;
  for_each_png_chunk(bytes, [&](std::string_view type, std::string_view chunk) {
    const auto start = static_cast<size_t>(chunk.data() - bytes.data());
    if (type == "IHDR" && chunk.size() >= 16) {
      validate_size(big_endian_number(chunk.substr(8, 4)), big_endian_number(chunk.substr(12, 4)));
    }
    if (type == "IDAT" && !pixels_start) pixels_start = start;
    if (type == "eXIf" && pixels_start && reordered_.empty()) {
      reordered_ = bytes;
      reordered_.erase(start, chunk.size()).insert(*pixels_start, chunk);
    }
  });
  return reordered_.empty() ? bytes : reordered_;
}

Error Reader::damage(std::string_view reason) const {
  return {ErrorCode::kInvalidArgument, "the {} picture is damaged ({})", kind_.name, reason};
}

Error Reader::reported_damage() const {
  const std::string errors = VipsTurn::errors();
  const std::string_view line = std::string_view(errors).substr(0, errors.find('\n'));
  const size_t colon = line.find(": ");
  return damage(colon == std::string_view::npos ? "it is cut short or its data is invalid"
                                                : line.substr(colon + 2));
}

// `made` is a reference so that it is read after the call that gives `status`.
VipsOwner<VipsImage> Reader::own(int status, VipsImage*& made) const {
  if (status != 0) throw reported_damage();
  return VipsOwner<VipsImage>(made);
}

VipsOwner<VipsImage> Reader::in_srgb_or_inks() const {
  VipsImage* stored = stored_.get();
  VipsImage* made = nullptr;
  // The depth is kept until the last step, which alone narrows the alpha rightly.
  const int depth = stored->BandFmt == VIPS_FORMAT_USHORT ? 16 : 8;
  const bool has_profile =
      has_fitting_profile(stored) &&
      MINNOW_VIPS(vips_icc_transform)(stored, &made, "srgb", "embedded", TRUE, "intent",
                                      VIPS_INTENT_PERCEPTUAL, "depth", depth, nullptr) == 0;
  const VipsOwner<VipsImage> transformed(has_profile ? made : nullptr);
  VipsImage* source = has_profile ? transformed.get() : stored;
  if (is_of_inks(source)) {
    return own(MINNOW_VIPS(vips_cast_uchar)(source, &made, "shift", TRUE, nullptr), made);
  }
  return own(MINNOW_VIPS(vips_colourspace)(source, &made, VIPS_INTERPRETATION_sRGB, nullptr), made);
}

// A few bytes must not be able to claim gigabytes or minutes.
void Reader::check_effort(std::string_view bytes) const {
  const Size size = stored_size();
  validate_size(size.width, size.height);
  if (kind_.pixels_per_byte > 0 && size.area() / kind_.pixels_per_byte > std::ssize(bytes)) {
    throw damage(
        fmt::format("{} bytes cannot hold {} x {} pixels", bytes.size(), size.width, size.height));
  }
  // Only a JPEG of several scans is searched, since a motion photo's video has such bytes too.
  if (&kind_ != &kJpegFile || !has_field(stored_.get(), "interlaced")) return;
  constexpr std::string_view kStartOfScan = "\xFF\xDA";
  int scans = 0;
  for (size_t at = 0; (at = bytes.find(kStartOfScan, at + 1)) != std::string_view::npos;) {
    if (++scans > kMaxJpegScans) throw damage(fmt::format("it has over {} scans", kMaxJpegScans));
  }
}

// libjpeg only warns of lost data, and fills the gap with grey.
void Reader::check_jpeg_warnings() const {
  const std::string warnings = VipsTurn::errors();
  const auto was_given = [&](std::string_view text) {
    return warnings.find(text) != std::string::npos;
  };
  if (was_given("VipsJpeg") && std::ranges::none_of(kHarmlessJpegWarnings, was_given)) {
    throw reported_damage();
  }
}

}  // namespace minnow::image
