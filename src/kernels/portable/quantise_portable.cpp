#include "kernels/quantise_simd.h"

namespace minnow::kernels {

extern const QuantiseKernels kQuantisePortable = simd::kQuantiseRow;

}  // namespace minnow::kernels
