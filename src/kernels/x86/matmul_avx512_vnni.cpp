#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulAvx512Vnni = simd::kMatmulRow;

}  // namespace minnow::kernels
