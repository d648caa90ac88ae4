#include "text/grammar/numbers.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "text/grammar/pattern.h"

namespace minnow::text::grammar {
namespace {

constexpr size_t kMaxStepBytes = 14;
constexpr int64_t kMaxStepStates = 1200;  // Enough for any number up to 1,000.
constexpr int kMaxBoundedExponent = 39;

/// Compares a decimal with a bound, as its characters come.
class Comparison {
 public:
  struct Progress {
    bool negative = false;
    bool in_fraction = false;
    bool in_exponent = false;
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

/// Any exponent may follow a decimal that keeps the bound; exponent_syntax says which are safe.
Language within(const NumberBound& bound, Budget& budget) {
  using Progress = Comparison::Progress;
  const Comparison comparison(bound.decimal);
  return explore(Progress(), budget, [&](Progress at, const auto& edge) {
    if (at.in_exponent) {
      edge(CharRange{'+', '9'}, at);
      return true;
    }
    if (at == Progress()) edge(CharRange{'-', '-'}, Progress{.negative = true});
    if (!at.in_fraction) edge(CharRange{'.', '.'}, comparison.after_point(at));
    for (char32_t digit = '0'; digit <= '9'; ++digit) {
      edge(CharRange{digit, digit}, comparison.after_digit(at, static_cast<char>(digit)));
    }
    const int order = comparison.result(at);
    const bool keeps = order == 0 ? !bound.exclusive : (order < 0) == bound.is_upper;
    if (keeps) edge(CharRange{'E', 'e'}, Progress{.in_exponent = true});
    return keeps;
  });
}

/// Whether the digits so far, with `places` zeros after them, make a multiple.
bool is_multiple(int64_t remainder, int places, int64_t units) {
  for (; places > 0; --places) remainder = remainder * 10 % units;
  return remainder == 0;
}

/// The fewest digits that make a multiple of what leaves this remainder, and their value. The same
/// digits may follow any two remainders that agree in these, so that round steps need few states.
std::pair<int, int64_t> shortest_ending(int64_t remainder, int64_t units) {
  int digits = 0;
  for (int64_t span = 1; (units - remainder) % units >= span; span *= 10, ++digits) {
    remainder = remainder * 10 % units;
  }
  return {digits, (units - remainder) % units};
}

Language multiples(NumberStep step, Budget& budget) {
  constexpr int kBeforePoint = -1;
  using Progress = std::pair<int64_t, int>;  // A remainder, and the digits after the point.
  std::map<std::pair<int, int64_t>, int64_t> remainders;  // The first found stands for its like.
  return explore(Progress(0, kBeforePoint), budget, [&](Progress at, const auto& edge) {
    const auto [remainder, places] = at;
    if (places == kBeforePoint) {
      edge(CharRange{'-', '-'}, at);
      edge(CharRange{'.', '.'}, Progress(remainder, 0));
    }
    if (places == step.places) edge(CharRange{'0', '0'}, at);
    for (char32_t digit = '0'; digit <= '9' && places != step.places; ++digit) {
      int64_t next = (remainder * 10 + digit - '0') % step.units;
      next = remainders.try_emplace(shortest_ending(next, step.units), next).first->second;
      edge(CharRange{digit, digit}, Progress(next, places == kBeforePoint ? places : places + 1));
    }
    return is_multiple(remainder, step.places - std::max(places, 0), step.units);
  });
}

/// A pattern for the numbers such as 2.5e-4, of one sign, whose whole decade keeps the bounds.
/// Empty if there are none, and otherwise begun with `|`.
std::string exponent_syntax(const std::vector<Language>& bounds, const std::string& sign) {
  const auto keeps = [&](int exponent) {
    const std::string power = exponent < 0 ? "0." + std::string(-exponent - 1, '0') + "1"
                                           : "1" + std::string(exponent, '0');
    return std::ranges::all_of(bounds,
                               [&](const Language& one) { return one.contains(sign + power); });
  };
  std::map<std::string, std::string> last_digits;  // By a pattern for what precedes them.
  for (int exponent = -kMaxBoundedExponent; exponent <= kMaxBoundedExponent; ++exponent) {
    if (!keeps(exponent) || !keeps(exponent + 1)) continue;
    const int size = std::abs(exponent);
    const std::string start =
        fmt::format("{}{}{}", exponent < 0 ? "-" : R"(\+?)", size / 10, size < 10 ? "?" : "");
    last_digits[start] += std::to_string(size % 10);
  }
  std::string ways;
  for (const auto& [start, digits] : last_digits) ways += fmt::format("|{}[{}]", start, digits);
  if (ways.empty()) return ways;
  return fmt::format(R"(|{}[1-9](\.\d{{1,9}})?[eE]({}))", sign, ways.substr(1));
}

// A decimal of up to 15 digits keeps its order among doubles, so rounding cannot cross a bound.
std::string number_syntax(const NumberRules& rules, const std::vector<Language>& bounds) {
  const std::string whole = R"(-?(0|[1-9]\d{0,18}))";
  if (rules.whole) return "^(?!-0$)" + whole + "$";
  const std::string decimal = whole + R"((\.\d{1,17})?)";
  if (rules == NumberRules()) return "^" + decimal + R"(([eE][+-]?\d\d?)?$)";
  const std::string not_minus_zero = R"(^(?!-0(\.0*)?$))";
  if (!rules.steps.empty()) return not_minus_zero + "(?=-?.{1,16}$)" + decimal + "$";
  return not_minus_zero + R"((?=-?(\d+|.{1,16})$)()" + decimal + exponent_syntax(bounds, "") +
         exponent_syntax(bounds, "-") + ")$";
}

}  // namespace

std::optional<NumberStep> NumberStep::read(std::string_view decimal) {
  if (decimal.size() > kMaxStepBytes) return std::nullopt;
  NumberStep step{.units = 0};
  for (size_t i = 0; i < decimal.size(); ++i) {
    if (decimal[i] == '.') {
      step.places = static_cast<int>(decimal.size() - i - 1);
    } else {
      step.units = step.units * 10 + decimal[i] - '0';
    }
  }
  int64_t states = 0;  // At most one for each shortest ending.
  for (int64_t span = 1; span < step.units * 10; span *= 10) {
    states += std::min(span, step.units) / std::gcd(span, step.units);
  }
  return states <= kMaxStepStates ? std::optional(step) : std::nullopt;
}

bool NumberStep::divides(std::string_view decimal) const {
  const size_t point = decimal.find('.');
  const int written =
      point == std::string_view::npos ? 0 : static_cast<int>(decimal.size() - point - 1);
  int64_t remainder = 0;
  for (const char digit : decimal) {
    if (digit >= '0') remainder = (remainder * 10 + digit - '0') % units;
  }
  return written <= places && is_multiple(remainder, places - written, units);
}

Language numbers(const NumberRules& rules, Budget& budget) {
  std::vector<Language> bounds(rules.bounds.size());
  std::ranges::transform(rules.bounds, bounds.begin(),
                         [&](const NumberBound& bound) { return within(bound, budget); });
  Language language = matching(number_syntax(rules, bounds), budget);
  for (const Language& bound : bounds) language = both(language, bound, budget);
  for (const NumberStep step : rules.steps)
    language = both(language, multiples(step, budget), budget);
  return language;
}

}  // namespace minnow::text::grammar
