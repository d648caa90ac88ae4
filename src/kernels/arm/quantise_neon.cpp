#include "kernels/quantise_simd.h"

namespace minnow::kernels {

extern const QuantiseKernels kQuantiseNeon = simd::kQuantiseRow;

}  // namespace minnow::kernels
