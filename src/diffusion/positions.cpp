#include "diffusion/positions.h"

#include <array>

namespace minnow::diffusion {
namespace {

constexpr float kRopeBase = 10'000;
constexpr std::array kPairsByAxis{8, 28, 28};  // Frame, row, column.

void append_position(RotationTable& table, const std::array<int64_t, 3>& position) {
  for (size_t axis = 0; axis < position.size(); ++axis) {
    table.append(position[axis], kRopeBase, kPairsByAxis[axis]);
  }
}

}  // namespace

RotationTable text_rotation(int64_t rows, int64_t first) {
  RotationTable table;
  for (int64_t row = first; row < first + rows; ++row) append_position(table, {row, row, row});
  return table;
}

void append_picture_rotation(RotationTable& table, const Grid& grid, int64_t frame) {
  for (int64_t y = 0; y < grid.height; ++y) {
    for (int64_t x = 0; x < grid.width; ++x) {
      append_position(table, {frame, y - grid.height / 2, x - grid.width / 2});
    }
  }
}

}  // namespace minnow::diffusion
