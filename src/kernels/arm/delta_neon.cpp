#include "kernels/delta_simd.h"

namespace minnow::kernels {

extern const DeltaKernels kDeltaNeon = simd::kDeltaRow;

}  // namespace minnow::kernels
