#pragma once

#include <cstdint>
#include <functional>

#include "vision/pixel_scale.h"
#include "vision/tiles.h"
#include "vision/tower_encoder.h"

namespace minnow::vision {

/// The one input of a tower that takes tiles: f32 [1, 3, side, side]. It has no symbols.
inline constexpr const char* kTileInput = "tile";

constexpr int kMaxTileSide = 4096;

/// Of a tower whose output is [rows, width]. Throws kUnsupported if the count depends on the
/// pixels.
[[nodiscard]] int64_t rows_per_tile(const Graph& tower);

/// What a tower takes and gives for one tile.
struct TileFormat {
  int side = 0;  // In pixels.
  int64_t rows = 0;
  PixelScale pixels;
  float decoder_scale = 1;  // What the decoder multiplies every row by, but is meant for text.
};

/// How one family cuts a picture, and spells it in a prompt. tile_families.h has them.
struct TileStyle {
  llm::MediaMarker marker;
  std::function<TilePlan(image::Size)> plan;
  std::function<llm::MediaLayout(TileGrid)> layout;
};

/// Pictures for the towers that take one square at a time. Each tile is a pass of its own, so the
/// working memory is that of one, whatever the picture.
class TileEncoder final : public TowerEncoder {
 public:
  TileEncoder(Tower tower, const TileFormat& format, TileStyle style);

  [[nodiscard]] llm::MediaMarker marker(const text::Tokenizer& tokenizer) const override;
  [[nodiscard]] image::Scaling scaling(image::Size size) const override;
  [[nodiscard]] llm::MediaLayout layout(const image::Image& image) const override;

 private:
  [[nodiscard]] TilePlan plan(image::Size size) const;
  [[nodiscard]] llm::MediaRows run(const image::Image& image, Passes& passes) const override;

  TileFormat format_;
  TileStyle style_;
};

}  // namespace minnow::vision
