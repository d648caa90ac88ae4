#include "kernels/attention_simd.h"

namespace minnow::kernels {

extern const AttentionKernels kAttentionAvx512 = simd::kAttentionRow;

}  // namespace minnow::kernels
