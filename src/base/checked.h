#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "base/error.h"

namespace minnow {

/// Arithmetic on sizes that came from a file. Overflow throws kBadModel.
[[nodiscard]] inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    throw Error(ErrorCode::kBadModel, "the size {} + {} is out of range", a, b);
  }
  return sum;
}

[[nodiscard]] inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    throw Error(ErrorCode::kBadModel, "the size {} x {} is out of range", a, b);
  }
  return product;
}

/// For a >= 0 and b > 0.
[[nodiscard]] constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
[[nodiscard]] constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// Throws kInvalidArgument, naming the setting, if it is set and outside [low, high].
template <typename T>
void require_within(std::string_view name, const std::optional<T>& value,
                    std::type_identity_t<T> low, std::type_identity_t<T> high) {
  if (value && !(*value >= low && *value <= high)) {
    throw Error(ErrorCode::kInvalidArgument, "{} must be from {} to {}, not {}", name, low, high,
                *value);
  }
}

}  // namespace minnow
