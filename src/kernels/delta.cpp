#include "kernels/delta.h"

#include <array>

namespace minnow::kernels {

extern const DeltaKernels kDeltaAvx512;
extern const DeltaKernels kDeltaAvx2;
extern const DeltaKernels kDeltaNeon;
extern const DeltaKernels kDeltaPortable;

std::span<const DeltaKernels* const> delta_table() {
  static constexpr std::array kRows{
#if defined(__x86_64__)
      &kDeltaAvx512,
      &kDeltaAvx2,
#elif defined(__aarch64__)
      &kDeltaNeon,
#endif
      &kDeltaPortable,
  };
  return kRows;
}

}  // namespace minnow::kernels
