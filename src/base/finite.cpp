#include "base/finite.h"

#include <cmath>
#include <cstdint>
#include <cstring>

namespace minnow {

// Four at a time, since a whole vocabulary's logits are checked for every token.
bool all_finite(std::span<const float> values) {
  using Bits = int32_t __attribute__((vector_size(16)));
  constexpr int32_t kExponent = 0x7F800000;
  Bits special{};
  for (; values.size() >= 4; values = values.subspan(4)) {
    Bits bits;
    std::memcpy(&bits, values.data(), sizeof bits);
    special |= (bits & kExponent) == kExponent;
  }
  for (const float value : values) special[0] |= std::isfinite(value) ? 0 : 1;
  return (special[0] | special[1] | special[2] | special[3]) == 0;
}

}  // namespace minnow
