#include <cstdio>
// This needs the header above.
#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdlib>

#include "image/codecs/colours.h"
#include "image/codecs/decoder.h"
#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

class JpegDecoder final : public Decoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  void read_header(std::string_view bytes) {
    run([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, unsigned_data(bytes), bytes.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 2, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
      header_.is_interlaced = jpeg_has_multiple_scans(&jpeg_) != 0;
    });
    header_.size = {static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)};
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<char*>(marker->data), marker->data_length);
      if (content.starts_with("Exif")) return void(header_.orientation = exif_orientation(content));
    }
  }

  void read(FunctionRef<void(Image&&)> take) override {
    const bool inks = jpeg_.num_components == 4;
    const int channels = inks ? 4 : 3;
    const Colours colours = read_colours(channels);
    jpeg_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    run([&] { jpeg_start_decompress(&jpeg_); });
    const auto [width, height] = header_.size;
    for (int top = 0; top < height; top += kStripRows) {
      Image strip = make_image(width, std::min(kStripRows, height - top), channels);
      run([&] {
        for (int y = 0; y < strip.height; ++y) {
          uint8_t* row = strip.row(y);
          jpeg_read_scanlines(&jpeg_, &row, 1);
        }
      });
      if (inks) {  // Every writer follows Photoshop in storing them inverted.
        for (uint8_t& ink : strip.pixels) ink = 255 - ink;
      }
      take(colours.in_srgb(std::move(strip)));
    }
  }

  [[nodiscard]] bool met_quirks() const override { return met_quirks_; }

 private:
  /// libjpeg leaves `calls` by longjmp, so they must create nothing that has a destructor.
  void run(FunctionRef<void()> calls) {
    if (setjmp(exit_) == 0) return calls();
    throw damage(kJpegFile, message_.data());
  }

  Colours read_colours(int channels) {
    uint8_t* profile = nullptr;
    unsigned size = 0;
    // It warns of a damaged profile, which only counts for nothing.
    errors_.emit_message = [](j_common_ptr, int) {};
    run([&] { jpeg_read_icc_profile(&jpeg_, &profile, &size); });
    errors_.emit_message = on_message;
    const std::unique_ptr<void, void (*)(void*)> owner(profile, std::free);
    using enum Colours::Space;
    return {{reinterpret_cast<char*>(profile), size},
            channels == 4               ? kInks
            : jpeg_.num_components == 1 ? kGrey
                                        : kRgb,
            channels};
  }

  static void on_error(j_common_ptr jpeg) {
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self.message_.data());
    std::longjmp(self.exit_, 1);
  }

  static void on_message(j_common_ptr jpeg, int level) {
    if (level >= 0) return;
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self.message_.data());
    self.met_quirks_ = true;
    if (!is_harmless_jpeg_warning(self.message_.data())) on_error(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool met_quirks_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view bytes) {
  auto decoder = std::make_unique<JpegDecoder>();
  decoder->read_header(bytes);
  return decoder;
}

}  // namespace minnow::image
