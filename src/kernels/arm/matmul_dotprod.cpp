#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulDotProd = simd::kMatmulRow;

}  // namespace minnow::kernels
