#pragma once

#include <fmt/core.h>

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "base/decimal.h"

namespace minnow::cli {

/// The command line is wrong, whatever the files hold. The exit code is 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string names;        // "-p,--prompt", or "MODEL" for a positional argument.
  std::string placeholder;  // Of its value in the help; empty for a switch.
  std::string help;
  std::function<void(const std::string&)> set;  // May throw UsageError.
  std::string group;
  bool is_required = false;
  bool repeats = false;  // Otherwise the last one given wins.
  /// If set, the value is this unless the next word is made of digits.
  std::optional<int> implied_number;

  Option& required() {
    is_required = true;
    return *this;
  }
};

/// A decimal number from `least` to `most`; anything else throws UsageError.
template <typename T>
[[nodiscard]] T parse_number(std::string_view text, T least, T most) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, fault] = from_decimal(std::to_address(text.begin()), end, value);
  if (fault == std::errc() && stop == end && value >= least && value <= most) return value;
  const bool bounded = most < std::numeric_limits<T>::max() || value > most ||
                       fault == std::errc::result_out_of_range;
  throw UsageError(fmt::format(
      "expected a {}number {}, not \"{}\"", std::is_integral_v<T> ? "whole " : "",
      bounded ? fmt::format("from {} to {}", least, most) : fmt::format("of at least {}", least),
      text));
}

template <typename T>
struct Unwrapped {
  using Type = T;
};
template <typename T>
struct Unwrapped<std::optional<T>> {
  using Type = T;
};

/// The options of one command. Each is bound to a variable, which may be a std::optional and must
/// outlive the parsing. A returned reference is valid until the next declaration.
class Options {
 public:
  /// The heading in the help of the options that follow.
  void group(std::string heading) {
    group_ = std::move(heading);
    refusal_.clear();
  }
  /// The options that follow are other commands'. They are left out of the help, and giving one is
  /// wrong usage, for this reason.
  void refused_group(std::string reason) {
    group_.clear();
    refusal_ = std::move(reason);
  }
  /// Text for the end of the help.
  void examples(std::string text) { examples_ = std::move(text); }

  /// Each of these long options may be given by any prefix that no other of them has.
  void abbreviate(std::vector<std::string> names) { abbreviated_ = std::move(names); }

  Option& custom(std::string names, std::string placeholder, std::string help,
                 std::function<void(const std::string&)> set);

  template <typename T>
  Option& flag(const char* names, T& target, const char* help, bool value = true) {
    return custom(names, "", help, [&target, value](const std::string&) { target = value; });
  }

  /// A string or a path.
  template <typename T>
  Option& text(const char* names, const char* placeholder, T& target, const char* help) {
    return custom(names, placeholder, help, [&target](const std::string& word) { target = word; });
  }

  Option& list(const char* names, const char* placeholder, std::vector<std::string>& target,
               const char* help);

  template <typename T, typename Number = typename Unwrapped<T>::Type>
  Option& number(const char* names, T& target, const char* help,
                 std::type_identity_t<Number> least = 0,
                 std::type_identity_t<Number> most = std::numeric_limits<Number>::max()) {
    return custom(names, std::is_integral_v<Number> ? "N" : "X", help,
                  [&target, least, most](const std::string& word) {
                    target = parse_number<Number>(word, least, most);
                  });
  }

  /// One of `words`, which are separated by "|".
  Option& choice(const char* names, const std::string& words, const char* help,
                 std::function<void(const std::string&)> set);

  /// Sets the variables, or returns the help if that was asked for. Throws UsageError.
  [[nodiscard]] std::optional<std::string> parse(const std::string& command,
                                                 const std::string& summary,
                                                 std::span<const std::string> arguments) const;

 private:
  [[nodiscard]] const Option* find(std::string_view long_name) const;
  [[nodiscard]] std::vector<std::string> spelt_out(std::span<const std::string> arguments) const;

  std::vector<Option> options_;
  std::vector<std::string> abbreviated_;
  std::string group_ = "Options";
  std::string refusal_;
  std::string examples_;
};

}  // namespace minnow::cli
