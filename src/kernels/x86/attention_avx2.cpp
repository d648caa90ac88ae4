#include "kernels/attention_simd.h"

namespace minnow::kernels {

extern const AttentionKernels kAttentionAvx2 = simd::kAttentionRow;

}  // namespace minnow::kernels
