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
#elif defined(__aarch64__)
extern const MatmulKernels kMatmulNeon;
extern const MatmulKernels kMatmulDotProd;
extern const MatmulKernels kMatmulI8mm;
#endif

std::span<const MatmulKernels* const> matmul_table() {
#if defined(__x86_64__)
  // Any CPU with AVX2 can run all three, so those that are never chosen can still be tested.
  static const std::array kAvx2 = [] {
    std::array rows{&kMatmulAvx2, &kMatmulZen, &kMatmulZen2};
    if (cpu_is_amd()) std::swap(rows[0], rows[__builtin_cpu_is("amdfam17h") != 0 ? 2 : 1]);
    return rows;
  }();
#endif
  static const std::array kTable{
#if defined(__x86_64__)
      &kMatmulAvx512Vnni, &kMatmulAvx512, &kMatmulAvxVnni, kAvx2[0], kAvx2[1], kAvx2[2],
#elif defined(__aarch64__)
      &kMatmulI8mm, &kMatmulDotProd, &kMatmulNeon,
#endif
      &kMatmulPortable};
  return kTable;
}

PanelFormat with_sizes(PanelFormat format) {
  const bool words = format.header == HeaderCode::kWords;
  const int numbers = format.has_offset && !words ? 2 : 1;
  const int64_t lines = ceil_div(format.block, format.code == PanelCode::kNibbles ? 8 : 4);
  format.lead_bytes = words ? kLeadBytes : 0;
  format.header_bytes = kPanelColumns * numbers * (format.header == HeaderCode::kF32 ? 4 : 2);
  format.block_bytes = format.header_bytes + lines * kLineBytes;
  format.panel_bytes = format.lead_bytes + format.depth / format.block * format.block_bytes;
  return format;
}

int activation_group(const PanelFormat& format) {
  if (format.code != PanelCode::kNibbles && format.code != PanelCode::kBytes) return 0;
  // An outlier coarsens its whole group: at 128, a real model's error was twice that at 64.
  // Nor could the kernels that sum in 16 bits take more.
  int group = 64;
  while (group > 0 && format.block % group != 0) group -= kCellBytes;
  return group;
}

int64_t quantised_row_bytes(int64_t depth, int group) {
  return depth / group * (kCellBytes + group);
}

}  // namespace minnow::kernels
