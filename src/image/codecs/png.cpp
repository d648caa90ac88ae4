#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "base/function_ref.h"
#include "base/utf8.h"
#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

/// libpng's state for writing one file, with its errors turned into exceptions.
class PngWriter {
 public:
  PngWriter() {
    png = png_create_write_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                  [](png_structp, png_const_charp) {});
    if (png == nullptr) throw std::bad_alloc();
    info = png_create_info_struct(png);
  }
  ~PngWriter() { png_destroy_write_struct(&png, &info); }
  PngWriter(const PngWriter&) = delete;
  PngWriter& operator=(const PngWriter&) = delete;

  /// libpng leaves `calls` by longjmp, so they must create nothing that has a destructor.
  void run(FunctionRef<void()> calls) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) == 0) return calls();
    throw Error(ErrorCode::kInvalidArgument, "cannot write a PNG: {}", message_.data());
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngWriter*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  std::array<char, 200> message_{};
};

void put_bytes(png_structp png, png_bytep bytes, size_t count) {
  try {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), count);
    return;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it must not unwind C code.
  }
  png_error(png, "out of memory");
}

void set_text(const PngWriter& writer, const std::string& keyword, const std::string& value) {
  const bool ascii = std::ranges::all_of(value, [](unsigned char c) { return c < 0x80; });
  png_text entry{};
  entry.compression = ascii ? PNG_TEXT_COMPRESSION_NONE : PNG_ITXT_COMPRESSION_NONE;
  entry.key = const_cast<char*>(keyword.c_str());
  entry.text = const_cast<char*>(value.c_str());
  png_set_text(writer.png, writer.info, &entry, 1);
}

}  // namespace

std::string encode_png(const Image& image, const EncodeOptions& options) {
  PngWriter writer;
  auto text = options.text;
  for (auto& entry : text) entry.second = repair_utf8(entry.second);
  std::string bytes;
  writer.run([&] {
    png_set_write_fn(writer.png, &bytes, put_bytes, [](png_structp) {});
    png_set_IHDR(writer.png, writer.info, image.width, image.height, 8,
                 image.channels == 4 ? PNG_COLOR_TYPE_RGBA : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    for (const auto& [keyword, value] : text) set_text(writer, keyword, value);
    png_write_info(writer.png, writer.info);
    for (int y = 0; y < image.height; ++y) png_write_row(writer.png, image.row(y));
    png_write_end(writer.png, nullptr);
  });
  return bytes;
}

}  // namespace minnow::image
