#include "kernels/attention_simd.h"

namespace minnow::kernels {

extern const AttentionKernels kAttentionPortable = simd::kAttentionRow;

}  // namespace minnow::kernels
