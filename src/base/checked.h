#pragma once

#include <cstdint>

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

}  // namespace minnow
