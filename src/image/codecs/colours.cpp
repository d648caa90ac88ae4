#include "image/codecs/colours.h"

#define CMS_NO_REGISTER_KEYWORD 1
#include <lcms2.h>

#include "image/codecs/decoder.h"

namespace minnow::image {

Colours::Colours(std::string_view profile, Space space, int channels) : space_(space) {
  if (profile.empty()) return;
  using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
  const Profile own(cmsOpenProfileFromMem(profile.data(), profile.size()), cmsCloseProfile);
  const Profile srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  if (!own || !srgb) return;
  const cmsUInt32Number rgb = channels == 4 ? TYPE_RGBA_8 : TYPE_RGB_8;
  const cmsUInt32Number grey = TYPE_GRAY_8 | EXTRA_SH(channels - 1);
  const bool inks = space == Space::kInks;
  // It fails if the profile is not of this space.
  void* made = cmsCreateTransform(own.get(),
                                  inks                    ? TYPE_CMYK_8
                                  : space == Space::kGrey ? grey
                                                          : rgb,
                                  srgb.get(), inks ? TYPE_RGB_8 : rgb, INTENT_PERCEPTUAL, 0);
  if (made != nullptr) transform_.reset(made, cmsDeleteTransform);
}

Image Colours::in_srgb(Image rows) const {
  if (!transform_ && space_ != Space::kInks) return rows;
  // A copy has the alpha, which the transform passes over.
  Image out = space_ == Space::kInks ? make_image(rows.width, rows.height) : rows;
  const size_t count = Size{rows.width, rows.height}.area();
  if (transform_) {
    cmsDoTransform(transform_.get(), rows.pixels.data(), out.pixels.data(), count);
    return out;
  }
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* inks = &rows.pixels[4 * i];
    for (int c = 0; c < 3; ++c) out.pixels[3 * i + c] = light_through(inks[c], inks[3]);
  }
  return out;
}

}  // namespace minnow::image
