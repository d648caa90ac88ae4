#include <string>
#include <utility>

#include "image/alpha.h"
#include "image/codecs/codecs.h"
#include "image/codecs/formats.h"
#include "image/codecs/reader.h"
#include "image/scaler.h"

namespace minnow::image {
namespace {

/// What `use` makes with a reader of the file. Some cameras and uploads leave out a JPEG's closing
/// marker. Such a file is whole if, with the marker put back, the decoder has nothing to say.
Image read_mended(std::string_view bytes, FunctionRef<Image(Reader&)> use) {
  try {
    Reader reader(bytes);
    return use(reader);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument || &file_kind(bytes) != &kJpegFile ||
        bytes.ends_with(kJpegEnd)) {
      throw;
    }
    const std::string closed = std::string(bytes).append(kJpegEnd);
    Reader reader(closed);
    Image picture = use(reader);
    if (reader.met_quirks()) throw;
    return picture;
  }
}

Image read_whole(Reader& reader) {
  const Size size = reader.stored_size();
  Image picture{size.width, size.height};
  reader.read([&](const Image& rows) {
    picture.channels = rows.channels;
    picture.pixels.reserve(size.area() * rows.channels);
    picture.pixels.insert(picture.pixels.end(), rows.pixels.begin(), rows.pixels.end());
  });
  return reader.upright(std::move(picture));
}

Image read_scaled(Reader& reader, Scaling scaling) {
  Scaler scaler(reader.stored_size(), {reader.turned(scaling.size), scaling.filter}, 3,
                reader.lies_on_side());
  reader.read([&](Image&& rows) { scaler.add(over_white(std::move(rows))); });
  Image picture = reader.upright(scaler.finish());
  picture.scaled_from = reader.turned(reader.stored_size());
  return picture;
}

Image read_with_alpha(Reader& reader, Scaling scaling) {
  const Size size = reader.turned(scaling.size);
  if (size == reader.stored_size()) return with_alpha(read_whole(reader));
  Scaler scaler(reader.stored_size(), {size, scaling.filter}, 4, reader.lies_on_side());
  reader.read([&](Image&& rows) {
    Image weighted = with_alpha(std::move(rows));
    premultiply(weighted);
    scaler.add(weighted);
  });
  Image picture = reader.upright(scaler.finish());
  unpremultiply(picture);
  return picture;
}

}  // namespace

Image decode(std::string_view bytes, std::string_view name) {
  return naming(
      name, [&] { return read_mended(bytes, [](Reader& reader) { return read_whole(reader); }); });
}

Image decode_scaled(std::string_view bytes, std::string_view name, Scaling scaling) {
  return naming(name, [&] {
    return read_mended(bytes, [&](Reader& reader) { return read_scaled(reader, scaling); });
  });
}

Image decode_with_alpha(std::string_view bytes, std::string_view name, Scaling scaling) {
  return naming(name, [&] {
    return read_mended(bytes, [&](Reader& reader) { return read_with_alpha(reader, scaling); });
  });
}

Size measure(std::string_view bytes, std::string_view name) {
  return naming(name, [&] {
    const Reader reader(bytes);
    return reader.turned(reader.stored_size());
  });
}

std::string_view verified_media_type(std::string_view bytes, std::string_view name) {
  return naming(name, [&] {
    read_mended(bytes, [](Reader& reader) {
      reader.read([](const Image&) {});
      return Image();
    });
    return file_kind(bytes).media_type;
  });
}

}  // namespace minnow::image
