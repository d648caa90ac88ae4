#include "image/alpha.h"

#include <algorithm>
#include <utility>

namespace minnow::image {

Image with_alpha(Image image) {
  validate(image);
  if (image.channels == 4) return image;
  Image wider = make_image(image.width, image.height, 4);
  for (size_t pixel = 0; pixel < wider.pixels.size() / 4; ++pixel) {
    std::copy_n(&image.pixels[3 * pixel], 3, &wider.pixels[4 * pixel]);
    wider.pixels[4 * pixel + 3] = 255;
  }
  return wider;
}

void premultiply(Image& image) {
  for (size_t at = 0; at < image.pixels.size(); at += 4) {
    uint8_t* pixel = &image.pixels[at];
    for (int c = 0; c < 3; ++c) pixel[c] = static_cast<uint8_t>((pixel[c] * pixel[3] + 127) / 255);
  }
}

void unpremultiply(Image& image) {
  for (size_t at = 0; at < image.pixels.size(); at += 4) {
    uint8_t* pixel = &image.pixels[at];
    if (pixel[3] == 0) continue;
    for (int c = 0; c < 3; ++c) {
      pixel[c] = static_cast<uint8_t>(std::min(255 * pixel[c] / pixel[3], 255));
    }
  }
}

Image resize_with_alpha(Image image, Scaling scaling) {
  image = with_alpha(std::move(image));
  if (Size{image.width, image.height} == scaling.size) return image;
  premultiply(image);
  image = resize(image, scaling.size.width, scaling.size.height, scaling.filter);
  unpremultiply(image);
  return image;
}

}  // namespace minnow::image
