#include "kernels/attention_simd.h"

namespace minnow::kernels {

extern const AttentionKernels kAttentionNeon = simd::kAttentionRow;

}  // namespace minnow::kernels
