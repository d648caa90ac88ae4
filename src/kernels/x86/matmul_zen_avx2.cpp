#define MINNOW_ZEN
#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulZen = simd::kMatmulRow;

}  // namespace minnow::kernels
