#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"
#include "image/codecs/decoder.h"
#include "image/file_kind.h"
#include "image/image.h"

namespace minnow::image {

/// One pass over a picture's file. Only one exists at a time: a second waits for the first to end.
/// Damage and sizes beyond the limits throw kInvalidArgument.
class Reader {
 public:
  /// Reads the header. `bytes` must outlive the reader.
  explicit Reader(std::string_view bytes);

  [[nodiscard]] Size stored_size() const { return decoder_->header().size; }
  /// As in EXIF, from 1, which is upright, to 8.
  [[nodiscard]] int orientation() const { return decoder_->header().orientation; }
  [[nodiscard]] bool lies_on_side() const { return orientation() >= 5; }
  /// `size` with its sides exchanged if the picture lies on its side.
  [[nodiscard]] Size turned(Size size) const;

  /// Gives `take` all the rows as stored, a few at a time, in sRGB. It may be called once.
  void read(FunctionRef<void(Image&&)> take);

  /// Turns what was made from those rows upright.
  [[nodiscard]] Image upright(Image picture) const;

  /// Whether the decoder has met anything out of the ordinary, even if that lost no pixel.
  [[nodiscard]] bool met_quirks() const { return decoder_->met_quirks(); }

 private:
  [[nodiscard]] std::string_view prepare_png(std::string_view bytes);
  void check_effort(std::string_view bytes) const;

  const FileKind& kind_;
  std::unique_lock<std::mutex> turn_;
  std::string reordered_;  // What is read instead of a PNG whose chunks had to be moved.
  std::unique_ptr<Decoder> decoder_;
};

}  // namespace minnow::image
