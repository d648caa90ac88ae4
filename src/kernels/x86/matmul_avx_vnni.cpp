#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulAvxVnni = simd::kMatmulRow;

}  // namespace minnow::kernels
