#include <algorithm>
#include <string>

#include "image/codecs/decoder.h"
#include "image/codecs/vips/vips.h"

namespace minnow::image {
namespace {

/// What has gone wrong since begin_with_vips(), one message to a line, each after its source and a
/// colon.
std::string vips_errors() { return MINNOW_VIPS(vips_error_buffer)(); }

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

/// The region's pixels.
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
        *out++ = inks ? light_through(in[c], in[3]) : in[c];
      }
      if (strip.channels == 4) *out++ = in[colours];
    }
  }
  return strip;
}

class VipsDecoder final : public Decoder {
 public:
  VipsDecoder(const FileKind& kind, std::string_view bytes);

  void read(FunctionRef<void(Image&&)> take) override;
  [[nodiscard]] bool met_quirks() const override { return !vips_errors().empty(); }

 private:
  [[nodiscard]] Error reported_damage() const;
  [[nodiscard]] VipsOwner<VipsImage> own(int status, VipsImage*& made) const;
  [[nodiscard]] VipsOwner<VipsImage> in_srgb_or_inks() const;
  void check_jpeg_warnings() const;

  const FileKind& kind_;
  VipsOwner<VipsImage> stored_;
};

VipsDecoder::VipsDecoder(const FileKind& kind, std::string_view bytes) : kind_(kind) {
  const auto load = reinterpret_cast<VipsLoader>(find_vips_function(kind_.loader));
  VipsImage* made = nullptr;
  stored_ = own(load(const_cast<char*>(bytes.data()), bytes.size(), &made, "access",
                     VIPS_ACCESS_SEQUENTIAL, "fail_on", VIPS_FAIL_ON_ERROR, nullptr),
                made);
  header_ = {.size = {stored_->Xsize, stored_->Ysize},
             .orientation = MINNOW_VIPS(vips_image_get_orientation)(stored_.get()),
             .is_interlaced = has_field(stored_.get(), "interlaced")};
}

void VipsDecoder::read(FunctionRef<void(Image&&)> take) {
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

Error VipsDecoder::reported_damage() const {
  const std::string errors = vips_errors();
  const std::string_view line = std::string_view(errors).substr(0, errors.find('\n'));
  const size_t colon = line.find(": ");
  return damage(kind_, colon == std::string_view::npos ? "it is cut short or its data is invalid"
                                                       : line.substr(colon + 2));
}

// `made` is a reference so that it is read after the call that gives `status`.
VipsOwner<VipsImage> VipsDecoder::own(int status, VipsImage*& made) const {
  if (status != 0) throw reported_damage();
  return VipsOwner<VipsImage>(made);
}

VipsOwner<VipsImage> VipsDecoder::in_srgb_or_inks() const {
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

void VipsDecoder::check_jpeg_warnings() const {
  const std::string warnings = vips_errors();
  if (warnings.find("VipsJpeg") != std::string::npos && !is_harmless_jpeg_warning(warnings)) {
    throw reported_damage();
  }
}

}  // namespace

std::unique_ptr<Decoder> open_with_vips(const FileKind& kind, std::string_view bytes) {
  return begin_with_vips() ? std::make_unique<VipsDecoder>(kind, bytes) : nullptr;
}

std::string_view advice_without_vips() {
  return "which is not installed; install it, or save the picture as JPEG, PNG or WebP";
}

}  // namespace minnow::image
