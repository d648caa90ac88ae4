// The AVX-VNNI kernels with their one special instruction in AVX-512's encoding, so that a CPU with
// only AVX-512 VNNI can test them.

#if defined(__AVXVNNI__)

#define MINNOW_AVX_VNNI_ENCODING ""
#include "kernels/matmul_row.h"

namespace minnow::kernels {

extern const MatmulKernels kMatmulAvxVnniStandIn = simd::kMatmulRow;

}  // namespace minnow::kernels

#endif
