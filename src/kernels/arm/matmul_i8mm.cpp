#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulI8mm = simd::kMatmulRow;

}  // namespace minnow::kernels
