#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <algorithm>
#include <memory>

#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

Error undecodable() { return damaged("WebP", "it is cut short or its data is invalid"); }

std::string exif_chunk(const WebPData& data) {
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                      WebPDemuxDelete);
  if (!file) throw undecodable();
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(file.get(), "EXIF", 1, &found) == 0) return {};
  std::string exif(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

void decode_first_frame(const WebPData& data, Image& image) {
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* canvas = nullptr;
  int time = 0;
  WebPAnimInfo info;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      size_t{4} * info.canvas_width * info.canvas_height != image.pixels.size() ||
      WebPAnimDecoderGetNext(decoder.get(), &canvas, &time) == 0) {
    throw undecodable();
  }
  std::copy_n(canvas, image.pixels.size(), image.pixels.data());
}

void decode_still(const WebPData& data, Image& image) {
  const auto decode_into = image.channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode_into(data.bytes, data.size, image.pixels.data(), image.pixels.size(),
                  static_cast<int>(image.stride())) == nullptr) {
    throw undecodable();
  }
}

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

Decoded decode_webp(std::string_view bytes) {
  const WebPData data{unsigned_data(bytes), bytes.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) throw undecodable();
  validate_size(features.width, features.height);
  std::string exif = exif_chunk(data);
  const bool animated = features.has_animation != 0;
  Image image =
      make_image(features.width, features.height, animated || features.has_alpha != 0 ? 4 : 3);
  (animated ? decode_first_frame : decode_still)(data, image);
  return {std::move(image), std::move(exif)};
}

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
