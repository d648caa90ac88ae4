#include "kernels/delta_simd.h"

namespace minnow::kernels {

extern const DeltaKernels kDeltaAvx2 = simd::kDeltaRow;

}  // namespace minnow::kernels
