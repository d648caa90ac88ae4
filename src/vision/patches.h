#pragma once

#include <cstdint>
#include <vector>

#include "image/image.h"
#include "vision/pixel_scale.h"

// Pictures as the inputs of a Qwen-VL tower. A token is a group of 2 x 2 patches. Patches are
// ordered by group, row by row both between groups and within each.

namespace minnow::vision {

constexpr int kGroupSide = 2;
constexpr int kGroupPatches = kGroupSide * kGroupSide;
constexpr int kFrames = 2;  // A still picture fills both.
/// A patch is [channel 3][frame][y][x].
constexpr int kPatchPlanes = 3 * kFrames;
constexpr int kMaxAspectRatio = 200;

struct PatchFormat {
  int patch_side = 16;  // In pixels.
  int64_t min_pixels = 0;
  int64_t max_pixels = 0;
  PixelScale pixels;
  int table_side = 0;  // Of the learned positions, if the tower has them.

  [[nodiscard]] int token_side() const { return kGroupSide * patch_side; }
};

/// The tokens that a picture becomes, row by row.
struct PictureGrid {
  int rows = 0;
  int columns = 0;
};

[[nodiscard]] inline int64_t token_count(PictureGrid grid) {
  return int64_t{grid.rows} * grid.columns;
}

/// The grid that transformers' `smart_resize` gives. Throws kInvalidArgument for a size that is
/// empty, too large or too narrow.
[[nodiscard]] PictureGrid fit_grid(const PatchFormat& format, int width, int height);

/// [patches, kPatchPlanes * side * side], from an RGB picture resized to `grid`.
[[nodiscard]] std::vector<float> cut_patches(const PatchFormat& format, const image::Image& image,
                                             PictureGrid grid);

/// [kFrames, 3, height, width]: the same values, for a tower that cuts the patches itself.
[[nodiscard]] std::vector<float> still_frames(const PatchFormat& format, const image::Image& image,
                                              PictureGrid grid);

/// [2, patches]: each patch's row, then each one's column.
[[nodiscard]] std::vector<int32_t> patch_positions(PictureGrid grid);

/// How each patch blends four cells of a learned square table of positions. Both are [4, patches]:
/// top left, top right, bottom left, bottom right.
struct TableBlend {
  std::vector<int32_t> cells;
  std::vector<float> weights;
};

[[nodiscard]] TableBlend blend_table(PictureGrid grid, int table_side);

/// Qwen2.5-VL's attention within windows of 4 x 4 tokens.
struct Windows {
  std::vector<int32_t> order;  // The tokens, window by window.
  std::vector<float> masks;    // [2, patches, patches]: nothing hidden; other windows hidden.
};

[[nodiscard]] Windows make_windows(PictureGrid grid);

}  // namespace minnow::vision
