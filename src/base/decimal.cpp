#include "base/decimal.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>
#include <string_view>

#include "base/ascii.h"

namespace minnow {
namespace {

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_word(std::string_view& text, std::string_view word) {
  if (lower_case(text.substr(0, word.size())) != word) return false;
  text.remove_prefix(word.size());
  return true;
}

/// Takes nothing and gives 0 unless a whole exponent follows.
int64_t take_exponent(std::string_view& text) {
  constexpr int64_t kBeyondAnyNumber = int64_t{1} << 40;
  std::string_view rest = text;
  if (!take_word(rest, "e")) return 0;
  const bool negative = !take_word(rest, "+") && take_word(rest, "-");
  int64_t exponent = 0;
  for (const char digit : take_digits(rest)) {
    exponent = std::min(exponent * 10 + (digit - '0'), kBeyondAnyNumber);
    text = rest;
  }
  return negative ? -exponent : exponent;
}

template <typename Real>
std::from_chars_result read_real(const char* first, const char* last, Real& value) {
#ifdef __cpp_lib_to_chars
  return std::from_chars(first, last, value);
#else
  return from_decimal_by_strtod(first, last, value);
#endif
}

}  // namespace

template <std::floating_point Real>
std::from_chars_result from_decimal_by_strtod(const char* first, const char* last, Real& value) {
  std::string_view text(first, last - first);
  const bool negative = take_word(text, "-");
  Real size = 0;
  if (take_word(text, "infinity") || take_word(text, "inf")) {
    size = std::numeric_limits<Real>::infinity();
  } else if (take_word(text, "nan")) {
    size = std::numeric_limits<Real>::quiet_NaN();
  } else {
    std::string digits(take_digits(text));
    const std::string_view fraction = take_word(text, ".") ? take_digits(text) : "";
    digits += fraction;
    if (digits.empty()) return {first, std::errc::invalid_argument};
    // With no decimal point in it, the locale cannot change its meaning.
    const std::string plain =
        digits + "e" + std::to_string(take_exponent(text) - std::ssize(fraction));
    size = static_cast<Real>(std::same_as<Real, float> ? std::strtof(plain.c_str(), nullptr)
                                                       : std::strtod(plain.c_str(), nullptr));
    if (std::isinf(size) || (size == 0 && digits.find_first_not_of('0') != std::string::npos)) {
      return {last - text.size(), std::errc::result_out_of_range};
    }
  }
  value = negative ? -size : size;
  return {last - text.size(), std::errc()};
}

template std::from_chars_result from_decimal_by_strtod(const char*, const char*, float&);
template std::from_chars_result from_decimal_by_strtod(const char*, const char*, double&);

std::from_chars_result from_decimal(const char* first, const char* last, float& value) {
  return read_real(first, last, value);
}

std::from_chars_result from_decimal(const char* first, const char* last, double& value) {
  return read_real(first, last, value);
}

}  // namespace minnow
