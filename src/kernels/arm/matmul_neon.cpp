#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulNeon = simd::kMatmulRow;

}  // namespace minnow::kernels
