#include "text/grammar/numbers.h"

#include <algorithm>

#include "text/grammar/pattern.h"

namespace minnow::text::grammar {
namespace {

/// Compares a decimal with a bound, as its characters come.
class Comparison {
 public:
  struct Progress {
    bool negative = false;
    bool in_fraction = false;
    size_t digits = 0;  // Of the present part, while they can still matter.
    int order = 0;      // Of the magnitudes, by the first digit that differed.

    auto operator<=>(const Progress&) const = default;
  };

  explicit Comparison(std::string_view bound) : negative_(bound.starts_with('-')) {
    bound.remove_prefix(negative_ ? 1 : 0);
    whole_ = bound.substr(0, bound.find('.'));
    fraction_ = bound.substr(std::min(bound.size(), whole_.size() + 1));
  }

  [[nodiscard]] Progress after_digit(Progress at, char digit) const {
    const std::string_view part = at.in_fraction ? fraction_ : whole_;
    const char other = at.digits < part.size() ? part[at.digits] : '0';
    if (at.order == 0 && digit != other) at.order = digit < other ? -1 : 1;
    at.digits = at.in_fraction && at.order != 0 ? 0 : std::min(at.digits, part.size()) + 1;
    return at;
  }

  [[nodiscard]] Progress after_point(Progress at) const {
    if (at.digits != whole_.size()) at.order = at.digits < whole_.size() ? -1 : 1;
    return {.negative = at.negative, .in_fraction = true, .order = at.order};
  }

  /// -1, 0 or 1 if the number ends here and is below, at or above the bound.
  [[nodiscard]] int result(Progress at) const {
    if (at.negative != negative_) return at.negative ? -1 : 1;
    if (!at.in_fraction) at = after_point(at);
    if (at.order == 0 && at.digits < fraction_.size()) at.order = -1;
    return negative_ ? -at.order : at.order;
  }

 private:
  bool negative_;
  std::string_view whole_;
  std::string_view fraction_;
};

Language within(const NumberBound& bound, Budget& budget) {
  using Progress = Comparison::Progress;
  const Comparison comparison(bound.decimal);
  return explore(Progress(), budget, [&](Progress at, const auto& edge) {
    if (at == Progress()) edge(CharRange{'-', '-'}, Progress{.negative = true});
    if (!at.in_fraction) edge(CharRange{'.', '.'}, comparison.after_point(at));
    for (char32_t digit = '0'; digit <= '9'; ++digit) {
      edge(CharRange{digit, digit}, comparison.after_digit(at, static_cast<char>(digit)));
    }
    const int order = comparison.result(at);
    return order == 0 ? !bound.exclusive : (order < 0) == bound.is_upper;
  });
}

Language multiples(int32_t divisor, Budget& budget) {
  return explore(int32_t{0}, budget, [&](int32_t remainder, const auto& edge) {
    edge(CharRange{'-', '-'}, remainder);
    for (char32_t digit = '0'; digit <= '9'; ++digit) {
      edge(CharRange{digit, digit}, static_cast<int32_t>((remainder * 10 + digit - '0') % divisor));
    }
    return remainder == 0;
  });
}

// A decimal of up to 15 digits keeps its order among doubles, so rounding cannot cross a bound.
std::string number_syntax(const NumberRules& rules) {
  const std::string whole = R"(-?(0|[1-9]\d{0,18}))";
  if (rules.places == 0) return "^(?!-0$)" + whole + "$";
  const std::string fraction = fmt::format(R"((\.\d{{1,{}}})?)", rules.places);
  if (rules == NumberRules()) return "^" + whole + fraction + R"(([eE][+-]?\d\d?)?$)";
  return R"(^(?!-0(\.0*)?$)(?=-?(\d+|.{1,16})$))" + whole + fraction + "$";
}

}  // namespace

Language numbers(const NumberRules& rules, Budget& budget) {
  Language language = matching(number_syntax(rules), budget);
  for (const NumberBound& bound : rules.bounds) {
    language = both(language, within(bound, budget), budget);
  }
  for (const int32_t divisor : rules.divisors) {
    language = both(language, multiples(divisor, budget), budget);
  }
  return language;
}

}  // namespace minnow::text::grammar
