#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "image/image.h"

namespace minnow::image {

/// Turns a file's colours into sRGB, by its ICC profile. One that is absent, damaged or for another
/// kind of colour counts for nothing.
class Colours {
 public:
  /// Grey comes as RGB, or as RGBA, with three equal values. Inks come as four channels.
  enum class Space : uint8_t { kGrey, kRgb, kInks };

  Colours(std::string_view profile, Space space, int channels);

  [[nodiscard]] Image in_srgb(Image rows) const;

 private:
  Space space_;
  std::shared_ptr<void> transform_;
};

}  // namespace minnow::image
