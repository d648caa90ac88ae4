#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "text/grammar/language.h"

namespace minnow::text::grammar {

struct NumberBound {
  std::string decimal;  // Such as "-12.5": no exponent, and no needless zero.
  bool is_upper = false;
  bool exclusive = false;

  auto operator<=>(const NumberBound&) const = default;
};

struct NumberRules {
  static constexpr int kAnyPlaces = 17;

  int places = kAnyPlaces;  // Most digits after the point.
  std::vector<NumberBound> bounds;
  std::vector<int32_t> divisors;  // If there are any, `places` is 0.

  auto operator<=>(const NumberRules&) const = default;
};

/// JSON numbers that keep the rules, also when read as doubles.
[[nodiscard]] Language numbers(const NumberRules& rules, Budget& budget);

}  // namespace minnow::text::grammar
