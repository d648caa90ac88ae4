#pragma once

#include <cstdint>

#include "vision/picture_tokens.h"
#include "vision/pixel_scale.h"
#include "vision/tower_encoder.h"

namespace minnow::vision {

/// The inputs of Gemma 4's tower, whose one symbol counts the tokens. Patches go row by row.
namespace gemma4_port {
inline constexpr const char* kPatches = "input_patches";         // f32 [1, patches, y * x * 3].
inline constexpr const char* kPositions = "image_position_ids";  // i32 [1, patches, (x, y)].
}  // namespace gemma4_port

struct Gemma4Format {
  static constexpr int kPooledSide = 3;  // A token is the mean of 3 x 3 patches.
  static constexpr int64_t kDefaultTokens = 280;
  static constexpr int64_t kMostTokens = 1120;  // The most that the model was trained with.

  int patch_side = 16;  // In pixels.
  PixelScale pixels;
  PictureTokens tokens;
  float decoder_scale = 1;  // What the decoder multiplies every row by, but is meant for text.
};

/// Pictures for Gemma 4. Each is scaled, up or down, to fill a number of tokens, and keeps its
/// shape. With 280 tokens of 48 x 48 pixels, 640 x 480 becomes 912 x 672: 14 rows of 19.
class Gemma4Encoder final : public TowerEncoder {
 public:
  /// `budget` is in pixels; 0 means kDefaultTokens.
  Gemma4Encoder(Tower tower, const Gemma4Format& format, int64_t budget);

  [[nodiscard]] llm::MediaMarker marker(const text::Tokenizer& tokenizer) const override;
  [[nodiscard]] image::Scaling scaling(image::Size size) const override;
  [[nodiscard]] llm::MediaLayout layout(const image::Image& image) const override;

 private:
  [[nodiscard]] int token_side() const { return Gemma4Format::kPooledSide * format_.patch_side; }
  [[nodiscard]] int64_t token_pixels() const { return int64_t{token_side()} * token_side(); }
  [[nodiscard]] llm::MediaRows run(const image::Image& image, Passes& passes) const override;

  Gemma4Format format_;
  int64_t most_tokens_;
};

}  // namespace minnow::vision
