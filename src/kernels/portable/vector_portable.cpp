#include "kernels/vector_simd.h"

namespace minnow::kernels {

extern const VectorKernels kVectorPortable = simd::kVectorRow;

}  // namespace minnow::kernels
