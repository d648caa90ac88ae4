#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"
#include "image/codecs/vips.h"
#include "image/file_kind.h"
#include "image/image.h"

namespace minnow::image {

/// One pass over a picture's file. Only one exists at a time: a second waits for the first to end.
/// Damage and sizes beyond the limits throw kInvalidArgument.
class Reader {
 public:
  /// Reads the header. `bytes` must outlive the reader.
  explicit Reader(std::string_view bytes);

  [[nodiscard]] Size stored_size() const { return {stored_->Xsize, stored_->Ysize}; }
  /// As in EXIF, from 1, which is upright, to 8.
  [[nodiscard]] int orientation() const { return orientation_; }
  [[nodiscard]] bool lies_on_side() const { return orientation_ >= 5; }
  /// `size` with its sides exchanged if the picture lies on its side.
  [[nodiscard]] Size turned(Size size) const;

  /// Gives `take` all the rows as stored, a few at a time, in sRGB. It may be called once.
  void read(FunctionRef<void(Image&&)> take);

  /// Turns what was made from those rows upright.
  [[nodiscard]] Image upright(Image picture) const;

  /// Whether the decoder has met anything out of the ordinary, even if that lost no pixel.
  [[nodiscard]] static bool met_quirks() { return !VipsTurn::errors().empty(); }

 private:
  [[nodiscard]] std::string_view prepare_png(std::string_view bytes);
  [[nodiscard]] Error damage(std::string_view reason) const;
  [[nodiscard]] Error reported_damage() const;
  [[nodiscard]] VipsOwner<VipsImage> own(int status, VipsImage*& made) const;
  [[nodiscard]] VipsOwner<VipsImage> in_srgb_or_inks() const;
  void check_effort(std::string_view bytes) const;
  void check_jpeg_warnings() const;

  const FileKind& kind_;
  VipsTurn turn_;
  std::string reordered_;  // What is read instead of a PNG whose chunks had to be moved.
  VipsOwner<VipsImage> stored_;
  int orientation_ = 1;
};

}  // namespace minnow::image
