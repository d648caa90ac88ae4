#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulAvx2 = simd::kMatmulRow;

}  // namespace minnow::kernels
