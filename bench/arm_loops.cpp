// One product of 4-bit weights at block 64, for bench/arm_cycles.py to trace.
// Usage: minnow-arm-loops ROWS DEPTH PANELS. $MINNOW_ISA chooses the kernels.

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "base/memory.h"
#include "kernels/matmul.h"
#include "kernels/table.h"

int main(int count, char** arguments) try {
  using namespace minnow;
  using namespace minnow::kernels;
  if (count != 4) {
    std::fputs("usage: minnow-arm-loops ROWS DEPTH PANELS\n", stderr);
    return 2;
  }
  constexpr int kBlock = 64;
  const int64_t rows = std::stoi(arguments[1]);
  const int64_t depth = std::stoi(arguments[2]) / kBlock * kBlock;
  const int panels = std::min(std::stoi(arguments[3]), kStripPanels);
  const PanelFormat format = with_sizes({.code = PanelCode::kNibbles,
                                         .depth = depth,
                                         .block = kBlock,
                                         .header = HeaderCode::kWords,
                                         .has_offset = true});
  // No branch depends on the values, so zeros will do.
  const std::vector<std::byte> weights(panels * format.panel_bytes);
  const std::vector<std::byte> x(rows * quantised_row_bytes(depth, kBlock));
  const AlignedBuffer sums(rows * kStripColumns * sizeof(float));
  choose(matmul_table(), default_isa())
      .multiply_int8({&format, weights.data(), panels}, x.data(), rows, kBlock, sums.as<float>());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "minnow-arm-loops: %s\n", error.what());
  return 1;
}
