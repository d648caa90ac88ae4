#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "image/codecs/colours.h"
#include "image/codecs/decoder.h"

namespace minnow::image {
namespace {

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(std::string_view bytes) : unread_(bytes) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                  [](png_structp, png_const_charp) {});
    if (png_ == nullptr) throw std::bad_alloc();
    info_ = png_create_info_struct(png_);
  }
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  void read_header() {
    run([&] {
      png_set_read_fn(png_, this, give_bytes);
      png_read_info(png_, info_);
    });
    header_.size = {static_cast<int>(png_get_image_width(png_, info_)),
                    static_cast<int>(png_get_image_height(png_, info_))};
    header_.is_interlaced = png_get_interlace_type(png_, info_) != PNG_INTERLACE_NONE;
    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &size, &exif) != 0) {
      header_.orientation = exif_orientation({reinterpret_cast<char*>(exif), size});
    }
  }

  void read(FunctionRef<void(Image&&)> take) override {
    const bool is_grey = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) == 0;
    int passes = 1;
    run([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int channels = png_get_channels(png_, info_);
    const Colours colours(profile(), is_grey ? Colours::Space::kGrey : Colours::Space::kRgb,
                          channels);
    const auto [width, height] = header_.size;
    const int strip_rows = passes > 1 ? height : kStripRows;
    for (int top = 0; top < height; top += strip_rows) {
      Image strip = make_image(width, std::min(strip_rows, height - top), channels);
      run([&] {
        for (int y = 0; y < passes * strip.height; ++y) {
          png_read_row(png_, strip.row(y % strip.height), nullptr);
        }
      });
      take(colours.in_srgb(std::move(strip)));
    }
  }

 private:
  /// libpng leaves `calls` by longjmp, so they must create nothing that has a destructor.
  void run(FunctionRef<void()> calls) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    throw damage(kPngFile, message_.data());
  }

  [[nodiscard]] std::string_view profile() const {
    char* name = nullptr;
    int compression = 0;
    png_bytep bytes = nullptr;
    png_uint_32 size = 0;
    png_get_iCCP(png_, info_, &name, &compression, &bytes, &size);
    return {reinterpret_cast<char*>(bytes), size};
  }

  static void give_bytes(png_structp png, png_bytep out, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(out), count));
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  std::string_view unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::array<char, 200> message_{};
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view bytes) {
  auto decoder = std::make_unique<PngDecoder>(bytes);
  decoder->read_header();
  return decoder;
}

}  // namespace minnow::image
