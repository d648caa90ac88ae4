#include "kernels/vector.h"

#include <array>

namespace minnow::kernels {

extern const VectorKernels kVectorAvx512;
extern const VectorKernels kVectorAvx2;
extern const VectorKernels kVectorNeon;
extern const VectorKernels kVectorPortable;

std::span<const VectorKernels* const> vector_table() {
  static constexpr std::array kRows{
#if defined(__x86_64__)
      &kVectorAvx512,
      &kVectorAvx2,
#elif defined(__aarch64__)
      &kVectorNeon,
#endif
      &kVectorPortable,
  };
  return kRows;
}

}  // namespace minnow::kernels
