#include "kernels/delta_simd.h"

namespace minnow::kernels {

extern const DeltaKernels kDeltaPortable = simd::kDeltaRow;

}  // namespace minnow::kernels
