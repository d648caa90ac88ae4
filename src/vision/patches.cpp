#include "vision/patches.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace minnow::vision {
namespace {

constexpr int kWindowSide = 4;

struct PatchPlace {
  int row = 0;
  int column = 0;
};

std::vector<PatchPlace> patch_places(PictureGrid grid) {
  std::vector<PatchPlace> places;
  places.reserve(token_count(grid) * kGroupPatches);
  for (int token = 0; token < token_count(grid); ++token) {
    for (int patch = 0; patch < kGroupPatches; ++patch) {
      places.push_back({.row = token / grid.columns * kGroupSide + patch / kGroupSide,
                        .column = token % grid.columns * kGroupSide + patch % kGroupSide});
    }
  }
  return places;
}

/// The two neighbours, along one axis of the table, of patch `index` out of `count`.
struct Neighbours {
  std::array<int, 2> cells;
  std::array<float, 2> weights;
};

Neighbours neighbours(int index, int count, int table_side) {
  const double place = static_cast<double>(index) * (table_side - 1) / (count - 1);
  const int low = static_cast<int>(place);
  const auto fraction = static_cast<float>(place - low);
  return {.cells = {low, std::min(low + 1, table_side - 1)}, .weights = {1 - fraction, fraction}};
}

image::Image fit_to_grid(const PatchFormat& format, const image::Image& image, PictureGrid grid) {
  return image::resize(image, grid.columns * format.token_side(), grid.rows * format.token_side());
}

}  // namespace

PictureGrid fit_grid(const PatchFormat& format, int width, int height) {
  image::validate_size(width, height);
  if (std::max(width, height) > kMaxAspectRatio * std::min(width, height)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "the image is {} x {} pixels; one side may be at most {} times the other, so crop it",
        width, height, kMaxAspectRatio);
  }
  const double side = format.token_side();
  const double area = static_cast<double>(width) * height;
  double rows = std::nearbyint(height / side);  // Ties go to even.
  double columns = std::nearbyint(width / side);
  const auto pixels = static_cast<int64_t>(rows * columns * side * side);
  // The order of operations is the reference's, since a last bit can decide a floor.
  if (pixels > format.max_pixels) {
    const double shrink = std::sqrt(area / static_cast<double>(format.max_pixels));
    rows = std::max(1.0, std::floor(height / shrink / side));
    columns = std::max(1.0, std::floor(width / shrink / side));
  } else if (pixels < format.min_pixels) {
    const double grow = std::sqrt(static_cast<double>(format.min_pixels) / area);
    rows = std::ceil(height * grow / side);
    columns = std::ceil(width * grow / side);
  }
  return {.rows = static_cast<int>(rows), .columns = static_cast<int>(columns)};
}

std::vector<float> cut_patches(const PatchFormat& format, const image::Image& image,
                               PictureGrid grid) {
  const image::Image fitted = fit_to_grid(format, image, grid);
  const int side = format.patch_side;
  const int plane = side * side;
  std::vector<float> patches(token_count(grid) * kGroupPatches * kPatchPlanes * plane);
  float* out = patches.data();
  for (const PatchPlace& place : patch_places(grid)) {
    for (int channel = 0; channel < 3; ++channel) {
      for (int y = 0; y < side; ++y) {
        const uint8_t* in = fitted.row(place.row * side + y) + 3 * place.column * side + channel;
        for (int x = 0; x < side; ++x) *out++ = format.pixels.value(in[3 * x], channel);
      }
      out = std::copy_n(out - plane, plane, out);
    }
  }
  return patches;
}

std::vector<float> still_frames(const PatchFormat& format, const image::Image& image,
                                PictureGrid grid) {
  const image::Image fitted = fit_to_grid(format, image, grid);
  std::vector<float> frames(int64_t{kPatchPlanes} * fitted.height * fitted.width);
  float* out = frames.data();
  for (int plane = 0; plane < kPatchPlanes; ++plane) {
    const int channel = plane % 3;
    for (int y = 0; y < fitted.height; ++y) {
      const uint8_t* in = fitted.row(y) + channel;
      for (int x = 0; x < fitted.width; ++x) *out++ = format.pixels.value(in[3 * x], channel);
    }
  }
  return frames;
}

std::vector<int32_t> patch_positions(PictureGrid grid) {
  const std::vector<PatchPlace> places = patch_places(grid);
  std::vector<int32_t> positions(2 * places.size());
  for (size_t patch = 0; patch < places.size(); ++patch) {
    positions[patch] = places[patch].row;
    positions[places.size() + patch] = places[patch].column;
  }
  return positions;
}

TableBlend blend_table(PictureGrid grid, int table_side) {
  const std::vector<PatchPlace> places = patch_places(grid);
  TableBlend blend;
  for (int corner = 0; corner < 4; ++corner) {
    for (const PatchPlace& place : places) {
      const Neighbours y = neighbours(place.row, grid.rows * kGroupSide, table_side);
      const Neighbours x = neighbours(place.column, grid.columns * kGroupSide, table_side);
      blend.cells.push_back(y.cells[corner / 2] * table_side + x.cells[corner % 2]);
      blend.weights.push_back(y.weights[corner / 2] * x.weights[corner % 2]);
    }
  }
  return blend;
}

Windows make_windows(PictureGrid grid) {
  const int64_t patches = token_count(grid) * kGroupPatches;
  Windows windows{.masks = std::vector<float>(2 * patches * patches)};
  float* windowed = windows.masks.data() + patches * patches;
  std::fill_n(windowed, patches * patches, std::numeric_limits<float>::lowest());
  for (int top = 0; top < grid.rows; top += kWindowSide) {
    for (int left = 0; left < grid.columns; left += kWindowSide) {
      const int64_t begin = std::ssize(windows.order) * kGroupPatches;
      for (int row = top; row < std::min(top + kWindowSide, grid.rows); ++row) {
        for (int column = left; column < std::min(left + kWindowSide, grid.columns); ++column) {
          windows.order.push_back(row * grid.columns + column);
        }
      }
      const int64_t end = std::ssize(windows.order) * kGroupPatches;
      for (int64_t query = begin; query < end; ++query) {
        std::fill_n(windowed + query * patches + begin, end - begin, 0.0F);
      }
    }
  }
  return windows;
}

}  // namespace minnow::vision
