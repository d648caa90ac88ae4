#include "vision/tiles.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/checked.h"

namespace minnow::vision {
namespace {

/// A picture with up to this many times the pixels of its tiles is kept whole, so that its overview
/// is made from the original. A larger one is kept only at the size of its tiles.
constexpr int64_t kMostKeptPerTilePixel = 4;

image::Image crop_tile(const image::Image& whole, int row, int column, int side) {
  image::Image tile = image::make_image(side, side);
  for (int y = 0; y < side; ++y) {
    std::copy_n(whole.row(row * side + y) + column * tile.stride(), tile.stride(), tile.row(y));
  }
  return tile;
}

image::Image letterbox(const image::Image& fitted, int side) {
  image::Image tile = image::make_image(side, side);
  const int left = (side - fitted.width) / 2;
  const int top = (side - fitted.height) / 2;
  for (int y = 0; y < fitted.height; ++y) {
    std::copy_n(fitted.row(y), fitted.stride(), tile.row(top + y) + 3 * left);
  }
  return tile;
}

// The shorter side of a picture of this shape whose longer side is `longer`, rounded down. The
// order of operations is that of transformers, since a last bit can decide the floor.
int shorter_side(image::Size shape, int longer) {
  const double aspect = static_cast<double>(shape.width) / shape.height;
  return static_cast<int>(shape.width >= shape.height ? longer / aspect : longer * aspect);
}

image::Size oriented_like(image::Size shape, int longer, int shorter) {
  return shape.width >= shape.height ? image::Size{longer, shorter} : image::Size{shorter, longer};
}

}  // namespace

std::vector<image::Image> cut_tiles(const image::Image& image, const TilePlan& plan, int side) {
  const auto [size, filter] = plan.fitted;
  const image::Image fitted = image::resize(image, size.width, size.height, filter);
  if (plan.overview == TilePlan::Overview::kLetterboxed) return {letterbox(fitted, side)};
  if (plan.grid.count() == 0) return {image::resize(fitted, side, side, filter)};

  const auto [rows, columns] = plan.grid;
  const image::Image stretched = image::resize(fitted, columns * side, rows * side, filter);
  std::vector<image::Image> tiles;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      tiles.push_back(crop_tile(stretched, row, column, side));
    }
  }
  const bool of_tiles = plan.overview == TilePlan::Overview::kOfTiles;
  tiles.push_back(image::resize(of_tiles ? stretched : fitted, side, side, filter));
  return tiles;
}

TilePlan plan_by_longer_side(image::Size size, int side, int longest, image::Filter filter) {
  const int shorter = shorter_side(size, longest);
  const image::Size fitted = oriented_like(size, longest, std::max(shorter + shorter % 2, 1));
  const auto tiles_over = [&](int length) {
    return static_cast<int>(ceil_div(std::max(length, 1), side));
  };
  const int along = tiles_over(std::max(fitted.width, fitted.height));
  const image::Size tiles =
      oriented_like(fitted, along, tiles_over(shorter_side(fitted, along * side)));
  return {.fitted = {fitted, filter},
          .grid = tiles.area() > 1 ? TileGrid{tiles.height, tiles.width} : TileGrid{},
          .overview = TilePlan::Overview::kOfTiles};
}

TilePlan plan_by_shape(image::Size size, int side, int fewest, int most, image::Filter filter) {
  const double aspect = static_cast<double>(size.width) / size.height;
  TileGrid best;
  double least_gap = std::numeric_limits<double>::infinity();
  for (int count = fewest; count <= most; ++count) {
    const bool fills_half = 2 * size.area() > int64_t{count} * side * side;
    for (int columns = 1; columns <= count; ++columns) {
      if (count % columns != 0) continue;
      const int rows = count / columns;
      const double gap = std::abs(aspect - static_cast<double>(columns) / rows);
      if (gap < least_gap || (gap == least_gap && fills_half)) {
        least_gap = gap;
        best = {rows, columns};
      }
    }
  }
  if (best.count() <= 1) return {.fitted = {{side, side}, filter}};
  const image::Size tiled{best.columns * side, best.rows * side};
  const bool keeps_whole = size.area() <= kMostKeptPerTilePixel * tiled.area();
  return {.fitted = {keeps_whole ? size : tiled, filter}, .grid = best};
}

TilePlan plan_letterbox(image::Size size, int side, image::Filter filter) {
  return {.fitted = {oriented_like(size, side, std::max(shorter_side(size, side), 1)), filter},
          .overview = TilePlan::Overview::kLetterboxed};
}

}  // namespace minnow::vision
