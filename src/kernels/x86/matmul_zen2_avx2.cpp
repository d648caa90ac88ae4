#define MINNOW_ZEN
#define MINNOW_ZEN2
#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulZen2 = simd::kMatmulRow;

}  // namespace minnow::kernels
