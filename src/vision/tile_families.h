#pragma once

#include <cstdint>

#include "text/tokenizer/tokenizer.h"
#include "vision/picture_tokens.h"
#include "vision/tile_encoder.h"

// The ways of each family whose tower takes tiles, as its processor in transformers has them.
// Below, S and E are the start and end tokens, and P stands for the rows of one tile.

namespace minnow::vision {

/// What a model's files, and the user, say of its pictures.
struct TileFacts {
  TileFormat format;
  text::Tokenizer tokenizer;
  PictureTokens tokens;
  int64_t budget = 0;  // The most pixels in a picture's tiles, less the overview; 0 is no limit.
};

/// One stretched tile, between blank lines: S P E. Its rows all see each other.
[[nodiscard]] TileStyle gemma3_style(const TileFacts& facts,
                                     image::Filter filter = image::Filter::kBilinear);

/// S <row_1_col_1> P S <row_1_col_2> P, a newline after each row and one more, S <global-img> P E.
/// `longest` is the most pixels along a side. The model's own processor enlarges every picture to
/// that, which costs up to 17 passes and adds no detail; here one is enlarged only to the next
/// whole tile, unless the budget is stated and has room for the largest grid.
[[nodiscard]] TileStyle smolvlm_style(const TileFacts& facts, int longest,
                                      image::Filter filter = image::Filter::kLanczos);

/// S P E, or for a picture of over two tiles in area: S <|img_row_1_col_1|> P ... <|img_thumbnail|>
/// P E.
[[nodiscard]] TileStyle lfm2_style(const TileFacts& facts, int most_tiles);

/// S P P ... E, with up to 12 tiles before the overview.
[[nodiscard]] TileStyle internvl_style(const TileFacts& facts);

/// P alone, of a picture that keeps its shape between black bars.
[[nodiscard]] TileStyle fastvlm_style(const TileFacts& facts);

}  // namespace minnow::vision
