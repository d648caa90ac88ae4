#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/function_ref.h"
#include "base/utf8.h"
#include "image/codecs/formats.h"

namespace minnow::image {
namespace {

/// Deflate packs at most 1,032 to 1.
constexpr int64_t kMaxBitsPerByte = int64_t{1032} * 8;

/// libpng's state for reading or writing one file, with its errors turned into exceptions.
class PngCodec {
 public:
  enum class Mode { kRead, kWrite };

  explicit PngCodec(Mode mode) : mode_(mode) {
    const auto create = mode == Mode::kRead ? png_create_read_struct : png_create_write_struct;
    png = create(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    if (png == nullptr) throw std::bad_alloc();
    info = png_create_info_struct(png);
  }
  ~PngCodec() {
    if (mode_ == Mode::kRead) {
      png_destroy_read_struct(&png, &info, nullptr);
    } else {
      png_destroy_write_struct(&png, &info);
    }
  }
  PngCodec(const PngCodec&) = delete;
  PngCodec& operator=(const PngCodec&) = delete;

  /// libpng leaves `calls` by longjmp, so they must create nothing that has a destructor.
  void run(FunctionRef<void()> calls) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) == 0) return calls();
    if (mode_ == Mode::kRead) throw damaged("PNG", message_.data());
    throw Error(ErrorCode::kInvalidArgument, "cannot write a PNG: {}", message_.data());
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngCodec*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  Mode mode_;
  std::array<char, 200> message_{};
};

void take_bytes(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the file is cut short");
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
}

void put_bytes(png_structp png, png_bytep bytes, size_t count) {
  try {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), count);
    return;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it must not unwind C code.
  }
  png_error(png, "out of memory");
}

void set_text(const PngCodec& codec, const std::string& keyword, const std::string& value) {
  const bool ascii = std::ranges::all_of(value, [](unsigned char c) { return c < 0x80; });
  png_text entry{};
  entry.compression = ascii ? PNG_TEXT_COMPRESSION_NONE : PNG_ITXT_COMPRESSION_NONE;
  entry.key = const_cast<char*>(keyword.c_str());
  entry.text = const_cast<char*>(value.c_str());
  png_set_text(codec.png, codec.info, &entry, 1);
}

}  // namespace

Decoded decode_png(std::string_view bytes) {
  PngCodec codec(PngCodec::Mode::kRead);
  png_structp png = codec.png;
  png_infop info = codec.info;
  std::string_view rest = bytes;
  codec.run([&] {
    png_set_read_fn(png, &rest, take_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Text and colour profiles are not used, so they are not inflated either.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                                reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0iCCP"), 3);
    png_read_info(png, info);
  });
  const int64_t width = png_get_image_width(png, info);
  const int64_t height = png_get_image_height(png, info);
  const int bits = png_get_bit_depth(png, info) * png_get_channels(png, info);
  check_declared_size("PNG", width, height, bytes.size(), kMaxBitsPerByte / bits);

  int passes = 1;
  codec.run([&] {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Decoded decoded{make_image(width, height, png_get_channels(png, info))};
  MINNOW_ASSERT(png_get_rowbytes(png, info) == decoded.image.stride());
  codec.run([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < height; ++y) png_read_row(png, decoded.image.row(y), nullptr);
    }
    png_read_end(png, info);
  });
  png_bytep exif = nullptr;
  png_uint_32 size = 0;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) decoded.exif.assign(exif, exif + size);
  return decoded;
}

std::string encode_png(const Image& image, const EncodeOptions& options) {
  PngCodec codec(PngCodec::Mode::kWrite);
  auto text = options.text;
  for (auto& entry : text) entry.second = repair_utf8(entry.second);
  std::string bytes;
  codec.run([&] {
    png_set_write_fn(codec.png, &bytes, put_bytes, [](png_structp) {});
    png_set_IHDR(codec.png, codec.info, image.width, image.height, 8,
                 image.channels == 4 ? PNG_COLOR_TYPE_RGBA : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    for (const auto& [keyword, value] : text) set_text(codec, keyword, value);
    png_write_info(codec.png, codec.info);
    for (int y = 0; y < image.height; ++y) png_write_row(codec.png, image.row(y));
    png_write_end(codec.png, nullptr);
  });
  return bytes;
}

}  // namespace minnow::image
