#include <turbojpeg.h>

#include <memory>
#include <new>

#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

/// As an APP1 segment, after the JFIF segment that opens the file.
void insert_xmp(std::string& bytes, const EncodeOptions& options) {
  const std::string name("http://ns.adobe.com/xap/1.0/\0", 29);
  const std::string content = name + xmp_packet(options, UINT16_MAX - 2 - name.size());
  const size_t length = content.size() + 2;
  const std::string marker{'\xFF', '\xE1', static_cast<char>(length >> 8),
                           static_cast<char>(length)};
  const uint8_t* data = unsigned_data(bytes);
  bytes.insert(4 + data[4] * 256 + data[5], marker + content);
}

}  // namespace

std::string encode_jpeg(const Image& image, const EncodeOptions& options) {
  const std::unique_ptr<void, decltype(&tjDestroy)> codec(tjInitCompress(), tjDestroy);
  if (!codec) throw std::bad_alloc();
  unsigned long size = tjBufSize(image.width, image.height, TJSAMP_444);
  std::string bytes(size, '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  if (tjCompress2(codec.get(), image.pixels.data(), image.width, 0, image.height, TJPF_RGB, &out,
                  &size, TJSAMP_444, options.quality, TJFLAG_NOREALLOC | TJFLAG_ACCURATEDCT) != 0) {
    throw Error(ErrorCode::kInvalidArgument, "cannot write a JPEG: {}",
                tjGetErrorStr2(codec.get()));
  }
  bytes.resize(size);
  if (!options.text.empty()) insert_xmp(bytes, options);
  return bytes;
}

}  // namespace minnow::image
