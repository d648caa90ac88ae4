#include "kernels/vector_simd.h"

namespace minnow::kernels {

extern const VectorKernels kVectorNeon = simd::kVectorRow;

}  // namespace minnow::kernels
