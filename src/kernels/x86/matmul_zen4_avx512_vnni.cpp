#define MINNOW_ZEN4
#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulZen4 = simd::kMatmulRow;

}  // namespace minnow::kernels
