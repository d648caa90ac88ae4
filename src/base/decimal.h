#pragma once

#include <charconv>
#include <concepts>

// std::from_chars for any number. The libc++ of macOS and Android has none for floating point.

namespace minnow {

std::from_chars_result from_decimal(const char* first, const char* last, float& value);
std::from_chars_result from_decimal(const char* first, const char* last, double& value);

template <std::integral Integer>
std::from_chars_result from_decimal(const char* first, const char* last, Integer& value,
                                    int base = 10) {
  return std::from_chars(first, last, value, base);
}

/// What from_decimal() is where the library has no such function. `Real` is float or double.
template <std::floating_point Real>
std::from_chars_result from_decimal_by_strtod(const char* first, const char* last, Real& value);

}  // namespace minnow
