#include "kernels/quantise_simd.h"

namespace minnow::kernels {

extern const QuantiseKernels kQuantiseAvx512 = simd::kQuantiseRow;

}  // namespace minnow::kernels
