#include "image/codecs/reader.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/memory_claims.h"
#include "base/per_process.h"
#include "image/codecs/formats.h"
#include "image/codecs/png_chunks.h"

namespace minnow::image {
namespace {

/// About what a decoder takes if it holds the whole frame, as planes and then as pixels.
constexpr int64_t kFrameBytesPerPixel = 6;

/// Encoders write about ten. Each costs a pass over the whole picture, however few bytes it has.
constexpr int kMaxJpegScans = 500;

/// Taking turns bounds the memory that decoding takes, and libvips has only one list of errors.
struct Turns : std::mutex {};

std::unique_ptr<Decoder> open_decoder(const FileKind& kind, std::string_view bytes) {
  if (std::unique_ptr<Decoder> decoder = open_with_vips(kind, bytes)) return decoder;
  if (&kind == &kJpegFile) return open_jpeg(bytes);
  if (&kind == &kPngFile) return open_png(bytes);
  if (&kind == &kWebpFile) return open_webp(bytes);
  throw Error(ErrorCode::kInvalidArgument, "reading {} needs libvips, {}", kind.name,
              advice_without_vips());
}

}  // namespace

Reader::Reader(std::string_view bytes) : kind_(file_kind(bytes)), turn_(per_process<Turns>()) {
  if (&kind_ == &kPngFile) bytes = prepare_png(bytes);
  decoder_ = open_decoder(kind_, bytes);
  check_effort(bytes);
}

Size Reader::turned(Size size) const {
  return lies_on_side() ? Size{size.height, size.width} : size;
}

void Reader::read(FunctionRef<void(Image&&)> take) {
  if (!kind_.is_read_by_rows || decoder_->header().is_interlaced) {
    require_memory(stored_size().area() * kFrameBytesPerPixel, "the picture");
  }
  decoder_->read(take);
}

Image Reader::upright(Image picture) const {
  const int turn = orientation();
  if (turn == 1) return picture;
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const bool on_side = lies_on_side();
  const Size size = turned({picture.width, picture.height});
  Image standing = make_image(size.width, size.height, picture.channels);
  uint8_t* out = standing.pixels.data();
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const int column = on_side ? y : x;
      const int row = on_side ? x : y;
      const uint8_t* in = picture.row(from_bottom ? picture.height - 1 - row : row) +
                          (from_right ? picture.width - 1 - column : column) * picture.channels;
      out = std::copy_n(in, picture.channels, out);
    }
  }
  return standing;
}

// The decoders refuse the largest sizes without saying why. They also overlook an orientation that
// comes after the pixels, where ImageMagick writes it.
std::string_view Reader::prepare_png(std::string_view bytes) {
  std::optional<size_t> pixels_start;
  for_each_png_chunk(bytes, [&](std::string_view type, std::string_view chunk) {
    const auto start = static_cast<size_t>(chunk.data() - bytes.data());
    if (type == "IHDR" && chunk.size() >= 16) {
      validate_size(big_endian_number(chunk.substr(8, 4)), big_endian_number(chunk.substr(12, 4)));
    }
    if (type == "IDAT" && !pixels_start) pixels_start = start;
    if (type == "eXIf" && pixels_start && reordered_.empty()) {
      reordered_ = bytes;
      reordered_.erase(start, chunk.size()).insert(*pixels_start, chunk);
    }
  });
  return reordered_.empty() ? bytes : reordered_;
}

// A few bytes must not be able to claim gigabytes or minutes.
void Reader::check_effort(std::string_view bytes) const {
  const Size size = stored_size();
  validate_size(size.width, size.height);
  if (kind_.pixels_per_byte > 0 && size.area() / kind_.pixels_per_byte > std::ssize(bytes)) {
    throw damage(kind_, fmt::format("{} bytes cannot hold {} x {} pixels", bytes.size(), size.width,
                                    size.height));
  }
  // Only a JPEG of several scans is searched, since a motion photo's video has such bytes too.
  if (&kind_ != &kJpegFile || !decoder_->header().is_interlaced) return;
  constexpr std::string_view kStartOfScan = "\xFF\xDA";
  int scans = 0;
  for (size_t at = 0; (at = bytes.find(kStartOfScan, at + 1)) != std::string_view::npos;) {
    if (++scans > kMaxJpegScans)
      throw damage(kind_, fmt::format("it has over {} scans", kMaxJpegScans));
  }
}

}  // namespace minnow::image
