#pragma once

#include <algorithm>
#include <cstdint>

#include "diffusion/bundle.h"
#include "diffusion/network.h"

// The transformer's positions, which have a frame, a row and a column.

namespace minnow::diffusion {

/// For rows of text from the position `first`, which is the same on every axis.
[[nodiscard]] RotationTable text_rotation(int64_t rows, int64_t first = 0);

/// A picture's pixels share the frame, and count rows and columns from its middle.
void append_picture_rotation(RotationTable& table, const Grid& grid, int64_t frame);

/// What follows a picture comes this far after its frame.
[[nodiscard]] inline int64_t positions_taken(const Grid& grid) {
  return std::max(grid.height, grid.width);
}

}  // namespace minnow::diffusion
