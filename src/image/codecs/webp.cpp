#include <webp/encode.h>
#include <webp/mux.h>

#include <algorithm>
#include <memory>

#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

Error no_room_for_webp() { return {ErrorCode::kOutOfMemory, "not enough memory to write a WebP"}; }

std::string with_xmp(const WebPData& plain, const EncodeOptions& options) {
  const std::string packet = xmp_packet(options, kMaxFileBytes);
  const WebPData chunk{unsigned_data(packet), packet.size()};
  const std::unique_ptr<WebPMux, decltype(&WebPMuxDelete)> file(WebPMuxCreate(&plain, 0),
                                                                WebPMuxDelete);
  WebPData whole{};
  if (!file || WebPMuxSetChunk(file.get(), "XMP ", &chunk, 0) != WEBP_MUX_OK ||
      WebPMuxAssemble(file.get(), &whole) != WEBP_MUX_OK) {
    throw no_room_for_webp();
  }
  const std::unique_ptr<WebPData, decltype(&WebPDataClear)> owner(&whole, WebPDataClear);
  return {whole.bytes, whole.bytes + whole.size};
}

}  // namespace

std::string encode_webp(const Image& image, const EncodeOptions& options) {
  if (std::max(image.width, image.height) > WEBP_MAX_DIMENSION) {
    throw Error(ErrorCode::kInvalidArgument, "WebP holds at most {} pixels a side, not {} x {}",
                WEBP_MAX_DIMENSION, image.width, image.height);
  }
  const bool alpha = image.channels == 4;
  const auto lossless = alpha ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  const auto lossy = alpha ? WebPEncodeRGBA : WebPEncodeRGB;
  const auto stride = static_cast<int>(image.stride());
  uint8_t* out = nullptr;
  const size_t size = options.quality == 100
                          ? lossless(image.row(0), image.width, image.height, stride, &out)
                          : lossy(image.row(0), image.width, image.height, stride,
                                  static_cast<float>(options.quality), &out);
  const std::unique_ptr<uint8_t, decltype(&WebPFree)> owner(out, WebPFree);
  if (size == 0) throw no_room_for_webp();
  return options.text.empty() ? std::string(out, out + size) : with_xmp({out, size}, options);
}

}  // namespace minnow::image
