#pragma once

#include <memory>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"
#include "image/file_kind.h"
#include "image/image.h"

namespace minnow::image {

constexpr int kStripRows = 16;

/// One library's pass over one file, whose bytes must outlive it. It has read the header.
class Decoder {
 public:
  struct Header {
    Size size;
    int orientation = 1;
    bool is_interlaced = false;
  };

  virtual ~Decoder() = default;

  [[nodiscard]] const Header& header() const { return header_; }

  /// As those of Reader.
  virtual void read(FunctionRef<void(Image&&)> take) = 0;
  [[nodiscard]] virtual bool met_quirks() const { return false; }

 protected:
  Header header_;
};

/// It reads every kind. Null if libvips is not to be had.
[[nodiscard]] std::unique_ptr<Decoder> open_with_vips(const FileKind& kind, std::string_view bytes);
/// Why it is not, and what to do, for the end of a message.
[[nodiscard]] std::string_view advice_without_vips();

/// With the formats' own libraries, which are linked for writing anyway.
[[nodiscard]] std::unique_ptr<Decoder> open_jpeg(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_png(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_webp(std::string_view bytes);

[[nodiscard]] Error damage(const FileKind& kind, std::string_view reason);

/// Whether libjpeg says this of things that ordinary cameras and editors write, and that lose no
/// pixel. It only warns of lost data too, and fills the gap with grey.
[[nodiscard]] bool is_harmless_jpeg_warning(std::string_view warning);

/// The orientation in EXIF data, with or without "Exif" before it. 1 if it has none.
[[nodiscard]] int exif_orientation(std::string_view exif);

/// Inks with no profile are taken as ideal, as Pillow and browsers take them.
[[nodiscard]] inline uint8_t light_through(uint8_t ink, uint8_t black) {
  return static_cast<uint8_t>(((255 - ink) * (255 - black) + 127) / 255);
}

}  // namespace minnow::image
