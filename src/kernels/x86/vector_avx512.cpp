#include "kernels/vector_simd.h"

namespace minnow::kernels {

extern const VectorKernels kVectorAvx512 = simd::kVectorRow;

}  // namespace minnow::kernels
