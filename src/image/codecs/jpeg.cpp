#include <turbojpeg.h>

#include <memory>
#include <new>

#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

using Codec = std::unique_ptr<void, decltype(&tjDestroy)>;

/// Each block of 8 x 8 pixels takes at least one bit.
constexpr int64_t kMaxPixelsPerByte = 512;

Codec own(tjhandle handle) {
  if (handle == nullptr) throw std::bad_alloc();
  return {handle, tjDestroy};
}

/// Walks the markers to the end of the picture, and returns its first EXIF segment. The decoder
/// reports only its first warning, so a harmless one could otherwise hide that the file is cut.
std::string_view scan_markers(std::string_view bytes) {
  constexpr uint8_t kEndOfImage = 0xD9;
  constexpr uint8_t kApp1 = 0xE1;
  const uint8_t* data = unsigned_data(bytes);
  std::string_view exif;
  for (size_t at = bytes.find('\xFF', 2); at < bytes.size() - 1; at = bytes.find('\xFF', at)) {
    const uint8_t marker = data[++at];
    if (marker == kEndOfImage) return exif;
    const bool has_length = marker >= 0xC0 && marker != 0xFF && (marker < 0xD0 || marker > 0xD8);
    if (!has_length || at + 2 >= bytes.size()) continue;
    const size_t length = data[at + 1] * 256 + data[at + 2];
    const std::string_view segment = bytes.substr(at + 3, length - 2);
    if (marker == kApp1 && exif.empty() && segment.starts_with(kExifHeader)) exif = segment;
    at += 1 + length;
  }
  throw damaged("JPEG", "the file is cut short");
}

/// Throws unless the call succeeded, or warned of something that ordinary cameras and editors
/// write and that loses no pixel.
void check(int status, const Codec& codec) {
  if (status == 0) return;
  const std::string_view message = tjGetErrorStr2(codec.get());
  if (tjGetErrorCode(codec.get()) == TJERR_WARNING) {
    for (const char* harmless : {"extraneous bytes", "Invalid SOS parameters", "unknown JFIF",
                                 "Unknown Adobe color transform"}) {
      if (message.find(harmless) != std::string_view::npos) return;
    }
  }
  throw damaged("JPEG", message);
}

/// JPEG stores inks inverted, as Photoshop does: 255 is no ink.
void inks_to_rgb(Image& image) {
  const size_t count = image.pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const int light = image.pixels[4 * i + 3];
    for (size_t c = 0; c < 3; ++c) {
      image.pixels[3 * i + c] = static_cast<uint8_t>((image.pixels[4 * i + c] * light + 127) / 255);
    }
  }
  image.channels = 3;
  image.pixels.resize(3 * count);
}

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

Decoded decode_jpeg(std::string_view bytes) {
  const std::string_view exif = scan_markers(bytes);
  const Codec codec = own(tjInitDecompress());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colours = 0;
  const int status = tjDecompressHeader3(codec.get(), unsigned_data(bytes), bytes.size(), &width,
                                         &height, &subsampling, &colours);
  // A subsampling that has no name fails this call, but decodes all the same.
  if (width <= 0 || height <= 0) check(status, codec);
  check_declared_size("JPEG", width, height, bytes.size(), kMaxPixelsPerByte);

  const bool inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  Image image = make_image(width, height, inks ? 4 : 3);
  check(tjDecompress2(codec.get(), unsigned_data(bytes), bytes.size(), image.pixels.data(), width,
                      0, height, inks ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS),
        codec);
  if (inks) inks_to_rgb(image);
  return {std::move(image), std::string(exif)};
}

std::string encode_jpeg(const Image& image, const EncodeOptions& options) {
  const Codec codec = own(tjInitCompress());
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
