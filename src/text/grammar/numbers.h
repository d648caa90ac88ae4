#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/language.h"

namespace minnow::text::grammar {

struct NumberBound {
  std::string decimal;  // Such as "-12.5": no exponent, and no needless zero.
  bool is_upper = false;
  bool exclusive = false;

  auto operator<=>(const NumberBound&) const = default;
};

/// What a number must be a multiple of: `units` / 10^`places`.
struct NumberStep {
  int64_t units = 1;
  int places = 0;

  /// From a decimal above 0. Unset if its multiples would take too many states to tell.
  [[nodiscard]] static std::optional<NumberStep> read(std::string_view decimal);
  [[nodiscard]] bool divides(std::string_view decimal) const;

  auto operator<=>(const NumberStep&) const = default;
};

struct NumberRules {
  bool whole = false;  // So that it is written with no point.
  std::vector<NumberBound> bounds;
  std::vector<NumberStep> steps;

  auto operator<=>(const NumberRules&) const = default;
};

/// JSON numbers that keep the rules, also when read as doubles.
[[nodiscard]] Language numbers(const NumberRules& rules, Budget& budget);

}  // namespace minnow::text::grammar
