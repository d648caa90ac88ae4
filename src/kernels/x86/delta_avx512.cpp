#include "kernels/delta_simd.h"

namespace minnow::kernels {

extern const DeltaKernels kDeltaAvx512 = simd::kDeltaRow;

}  // namespace minnow::kernels
