#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulPortable = simd::kMatmulRow;

}  // namespace minnow::kernels
