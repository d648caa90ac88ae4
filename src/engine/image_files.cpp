#include "engine/image_files.h"

#include "base/error.h"
#include "base/files.h"

namespace minnow::engine {

#ifdef MINNOW_HAS_CODECS

image::Image decode_picture(std::string_view bytes, std::string_view name) {
  return image::decode(bytes, name);
}

image::Image decode_picture(std::string_view bytes, std::string_view name, image::Scaling scaling) {
  return image::decode_scaled(bytes, name, scaling);
}

image::Image decode_picture_with_alpha(std::string_view bytes, std::string_view name,
                                       image::Scaling scaling) {
  return image::decode_with_alpha(bytes, name, scaling);
}

image::Size measure_picture(std::string_view bytes, std::string_view name) {
  return image::measure(bytes, name);
}

std::string_view verified_picture_type(std::string_view bytes, std::string_view name) {
  return image::verified_media_type(bytes, name);
}

image::EncodedPicture picture_without_metadata(std::string_view bytes, std::string_view name) {
  return image::without_metadata(bytes, name);
}

std::string encode_picture(const image::Image& picture, image::Format format,
                           const image::EncodeOptions& options) {
  return image::encode(picture, format, options);
}

void require_picture_encoder() {}

#else

namespace {

Error no_decoder(std::string_view name) {
  return {ErrorCode::kUnsupported, "{}: this build of Minnow cannot decode pictures", name};
}

}  // namespace

image::Image decode_picture(std::string_view, std::string_view name) { throw no_decoder(name); }

image::Image decode_picture(std::string_view, std::string_view name, image::Scaling) {
  throw no_decoder(name);
}

image::Image decode_picture_with_alpha(std::string_view, std::string_view name, image::Scaling) {
  throw no_decoder(name);
}

image::Size measure_picture(std::string_view, std::string_view name) { throw no_decoder(name); }

std::string_view verified_picture_type(std::string_view, std::string_view name) {
  throw no_decoder(name);
}

image::EncodedPicture picture_without_metadata(std::string_view, std::string_view name) {
  throw no_decoder(name);
}

std::string encode_picture(const image::Image&, image::Format, const image::EncodeOptions&) {
  require_picture_encoder();
  return {};
}

void require_picture_encoder() {
  throw Error(ErrorCode::kUnsupported, "this build of Minnow cannot encode pictures");
}

#endif

image::Format picture_format(const std::filesystem::path& path) {
  if (const auto format = image::format_named(path.extension().string())) return *format;
  throw Error(ErrorCode::kInvalidArgument, "{}: a picture's name must end in .png, .jpg or .webp",
              path.string());
}

void save_picture(const std::filesystem::path& path, const image::Image& picture,
                  const image::EncodeOptions& options) {
  write_file(path, encode_picture(picture, picture_format(path), options));
}

}  // namespace minnow::engine
