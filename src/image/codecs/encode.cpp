#include "image/codecs/formats.h"

namespace minnow::image {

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
