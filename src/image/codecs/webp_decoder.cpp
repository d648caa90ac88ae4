#include <webp/demux.h>

#include <algorithm>

#include "image/codecs/colours.h"
#include "image/codecs/decoder.h"
#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(std::string_view bytes)
      : data_{unsigned_data(bytes), bytes.size()}, file_(WebPDemux(&data_), WebPDemuxDelete) {
    if (!file_ || WebPGetFeatures(data_.bytes, data_.size, &features_) != VP8_STATUS_OK) {
      throw invalid();
    }
    header_.size = {features_.width, features_.height};
    header_.orientation = exif_orientation(chunk("EXIF"));
  }

  // The decoder of animations takes a still picture too, and lays a first frame on its canvas.
  void read(FunctionRef<void(Image&&)> take) override {
    const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(
        WebPAnimDecoderNew(&data_, nullptr), WebPAnimDecoderDelete);
    uint8_t* rgba = nullptr;
    int time = 0;
    if (!frames || WebPAnimDecoderGetNext(frames.get(), &rgba, &time) == 0) throw invalid();
    const int channels = features_.has_alpha != 0 ? 4 : 3;
    const Colours colours(chunk("ICCP"), Colours::Space::kRgb, channels);
    const auto [width, height] = header_.size;
    for (int top = 0; top < height; top += kStripRows) {
      Image strip = make_image(width, std::min(kStripRows, height - top), channels);
      for (size_t at = 0; at < strip.pixels.size(); at += channels, rgba += 4) {
        std::copy_n(rgba, channels, &strip.pixels[at]);
      }
      take(colours.in_srgb(std::move(strip)));
    }
  }

 private:
  static Error invalid() { return damage(kWebpFile, "it is cut short or its data is invalid"); }

  [[nodiscard]] std::string_view chunk(const char* name) const {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(file_.get(), name, 1, &found) == 0) return {};
    const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes),
                                 found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return bytes;
  }

  WebPData data_;
  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file_;
  WebPBitstreamFeatures features_{};
};

}  // namespace

std::unique_ptr<Decoder> open_webp(std::string_view bytes) {
  return std::make_unique<WebpDecoder>(bytes);
}

}  // namespace minnow::image
