#include "kernels/matmul.h"

#include <algorithm>
#include <array>

#include "base/checked.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulPortable;
#if defined(__x86_64__)
extern const MatmulKernels kMatmulAvx2;
extern const MatmulKernels kMatmulZen;
extern const MatmulKernels kMatmulZen2;
extern const MatmulKernels kMatmulAvxVnni;
extern const MatmulKernels kMatmulAvx512;
extern const MatmulKernels kMatmulAvx512Vnni;
extern const MatmulKernels kMatmulZen4;
#elif defined(__aarch64__)
extern const MatmulKernels kMatmulNeon;
extern const MatmulKernels kMatmulDotProd;
extern const MatmulKernels kMatmulI8mm;
#endif

std::span<const MatmulKernels* const> matmul_table() {
#if defined(__x86_64__)
  // A CPU can run all the rows of an instruction set, so those that are never chosen can still be
  // tested.
  static const std::array kAvx2 = [] {
    std::array rows{&kMatmulAvx2, &kMatmulZen, &kMatmulZen2};
    if (cpu_is_amd()) std::swap(rows[0], rows[__builtin_cpu_is("amdfam17h") != 0 ? 2 : 1]);
    return rows;
  }();
  static const std::array kVnni = cpu_is_amd() ? std::array{&kMatmulZen4, &kMatmulAvx512Vnni}
                                               : std::array{&kMatmulAvx512Vnni, &kMatmulZen4};
#endif
  static const std::array kTable{
#if defined(__x86_64__)
      kVnni[0],        kVnni[1], &kMatmulAvx512, &kMatmulAvxVnni, kAvx2[0], kAvx2[1], kAvx2[2],
#elif defined(__aarch64__)
      &kMatmulI8mm, &kMatmulDotProd, &kMatmulNeon,
#endif
      &kMatmulPortable};
  return kTable;
}

PanelFormat with_sizes(PanelFormat format) {
  const int numbers = format.has_offset ? 2 : 1;
  const int64_t blocks = format.depth / format.block;
  format.lead_bytes = 0;
  format.header_bytes = kPanelColumns * 2;
  format.run_blocks = blocks;
  switch (format.header) {
    case HeaderCode::kF32: format.header_bytes *= 2 * numbers; break;
    case HeaderCode::kF16: format.header_bytes *= numbers; break;
    case HeaderCode::kWords: format.lead_bytes = kLeadBytes; break;
    case HeaderCode::kFactors:
      format.lead_bytes = numbers * kLeadBytes;
      format.run_blocks = kFactorRun / format.block;
      break;
  }
  const int bits = format.code == PanelCode::kNibbles ? 4
                   : format.code == PanelCode::kBytes ? 8
                                                      : 6;
  format.block_bytes = format.header_bytes + ceil_div(format.block * bits, 32) * kLineBytes;
  format.run_bytes = format.lead_bytes + format.run_blocks * format.block_bytes;
  const int64_t runs = format.header == HeaderCode::kFactors ? format.depth / kFactorRun : 1;
  format.panel_bytes = runs * format.run_bytes;
  return format;
}

int activation_group(const PanelFormat& format) {
  if (format.block == 0) return 0;
  // An outlier coarsens its whole group: at 128, a real model's error was twice that at 64.
  // Nor could the kernels that sum in 16 bits take more.
  int group = 64;
  while (group > 0 && format.block % group != 0) group -= kCellBytes;
  return group;
}

int64_t quantised_row_bytes(int64_t depth, int group) {
  return depth / group * (kCellBytes + group);
}

int64_t short_row_bytes(int64_t depth) { return ceil_div(depth, kShortPiece) * kShortPieceBytes; }

// A column has a seed and a scale, and then its shorts.
int64_t short_block_bytes(int64_t depth) { return kShortBlockColumns * (8 + 2 * depth); }

bool suits_shorts(const MatmulKernels& kernels, const PanelFormat& format) {
  if (kernels.multiply_shorts == nullptr || format.depth == 0 || format.depth % kShortRun != 0) {
    return false;
  }
  // Without VNNI, multiply_int8 takes bytes in two passes.
  return activation_group(format) == 0 ||
         (format.code == PanelCode::kBytes && kernels.isa == Isa::kAvx2);
}

}  // namespace minnow::kernels
