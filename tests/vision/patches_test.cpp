#include "vision/patches.h"

#include "base/error.h"
#include "support/fixtures.h"

namespace minnow::vision {
namespace {

constexpr PatchFormat kFormat{.patch_side = 16,
                              .min_pixels = 65536,
                              .max_pixels = 16777216,
                              .pixels = {.mean = {0, 10, 20}, .scale = {1, 2, 4}}};

/// Columns, then rows, as sizes are written.
std::pair<int, int> fitted(int width, int height, const PatchFormat& format = kFormat) {
  const PictureGrid grid = fit_grid(format, width, height);
  return {grid.columns, grid.rows};
}

TEST(FitGrid, RoundsTiesToEven) {
  PatchFormat format = kFormat;
  format.min_pixels = 1;
  EXPECT_EQ(fitted(80, 112, format), std::pair(2, 4));
  EXPECT_EQ(fitted(144, 176, format), std::pair(4, 6));
}

TEST(FitGrid, EnlargesSmallPicturesAndShrinksLargeOnes) {
  EXPECT_EQ(fitted(1, 1), std::pair(8, 8));
  EXPECT_EQ(fitted(300, 9), std::pair(47, 2));
  EXPECT_EQ(fitted(33, 1000), std::pair(2, 45));
  EXPECT_EQ(fitted(4032, 3024), std::pair(126, 94));
  PatchFormat format = kFormat;
  format.max_pixels = 1024 * 768;
  EXPECT_EQ(fitted(4032, 3024, format), std::pair(32, 24));
}

TEST(FitGrid, RefusesAbsurdShapes) {
  EXPECT_TRUE(test::fails_with([] { fitted(2, 2000); }, {"2 x 2000", "200 times"}));
  EXPECT_THROW(fitted(0, 5), Error);
  EXPECT_NO_THROW(fitted(2, 400));
}

TEST(CutPatches, NormalisesEachChannelAndFillsBothFrames) {
  PatchFormat format = kFormat;
  format.patch_side = 1;
  const image::Image image{
      .width = 2, .height = 2, .pixels = {1, 12, 23, 255, 255, 255, 0, 10, 20, 5, 10, 20}};
  const std::vector<float> expected = {1, 1, 4, 4, 12, 12, 255, 255, 490, 490, 940, 940,
                                       0, 0, 0, 0, 0,  0,  5,   5,   0,   0,   0,   0};
  EXPECT_EQ(cut_patches(format, image, {.rows = 1, .columns = 1}), expected);
}

TEST(PatchPositions, GoGroupByGroup) {
  EXPECT_EQ(patch_positions({.rows = 1, .columns = 2}),
            (std::vector<int32_t>{0, 0, 1, 1, 0, 0, 1, 1, 0, 1, 0, 1, 2, 3, 2, 3}));
}

}  // namespace
}  // namespace minnow::vision
