#include "kernels/quantise.h"

#include <array>

namespace minnow::kernels {

extern const QuantiseKernels kQuantiseAvx512;
extern const QuantiseKernels kQuantiseAvx2;
extern const QuantiseKernels kQuantiseNeon;
extern const QuantiseKernels kQuantisePortable;

std::span<const QuantiseKernels* const> quantise_table() {
  static constexpr std::array kRows{
#if defined(__x86_64__)
      &kQuantiseAvx512,
      &kQuantiseAvx2,
#elif defined(__aarch64__)
      &kQuantiseNeon,
#endif
      &kQuantisePortable,
  };
  return kRows;
}

}  // namespace minnow::kernels
