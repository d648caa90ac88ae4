#pragma once

#include <cstdint>
#include <vector>

#include "image/image.h"

// Pictures for towers that take only squares of one size. A picture may be stretched over a grid of
// tiles, which go row by row, and then always ends with an overview: all of it in one tile. With
// tiles of 512, SmolVLM sees a picture of 1000 x 400 in three passes:
//
//   fitted to 1024 x 410  ->  stretched to 1024 x 512  ->  two tiles  ->  the overview

namespace minnow::vision {

/// No tiles means that there is only the overview.
struct TileGrid {
  int rows = 0;
  int columns = 0;

  [[nodiscard]] int count() const { return rows * columns; }
};

struct TilePlan {
  enum class Overview : uint8_t {
    kOfFitted,     // The fitted picture, stretched.
    kOfTiles,      // The picture that the tiles were cut from, stretched.
    kLetterboxed,  // The fitted picture, in the middle of a black tile.
  };

  image::Scaling fitted;  // The first step, which can be done while a photo is decoded.
  TileGrid grid;
  Overview overview = Overview::kOfFitted;
};

/// The tiles of an RGB picture and then its overview, each `side` pixels square.
[[nodiscard]] std::vector<image::Image> cut_tiles(const image::Image& image, const TilePlan& plan,
                                                  int side);

/// SmolVLM's rule: the longer side is scaled to `longest`, and each side is then stretched up to a
/// whole number of tiles.
[[nodiscard]] TilePlan plan_by_longer_side(image::Size size, int side, int longest,
                                           image::Filter filter);

/// The rule of LFM2-VL and InternVL: the grid of `fewest` to `most` tiles whose shape is nearest to
/// the picture's. Of two that are as near, the larger wins if the picture fills half of it.
[[nodiscard]] TilePlan plan_by_shape(image::Size size, int side, int fewest, int most,
                                     image::Filter filter);

/// One tile, in which the picture keeps its shape.
[[nodiscard]] TilePlan plan_letterbox(image::Size size, int side, image::Filter filter);

}  // namespace minnow::vision
