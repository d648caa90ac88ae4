#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/json.h"

// Typed reading of JSON, for every reader of requests and of models' files. A reader adds only how
// it names a place and what it throws:
//
//   const Json* value = find_member(request, "threads");
//   if (value != nullptr && !value_as<int>(*value)) refuse("threads", kind_of<int>());

namespace minnow {

/// Null if `object` is no object, lacks the key or has null there, which writers use alike.
[[nodiscard]] inline const Json* find_member(const Json& object, std::string_view key) {
  const auto found = object.find(std::string(key));
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

/// The same, with JSON's null for absence.
[[nodiscard]] inline const Json& member_or_null(const Json& object, std::string_view key) {
  static const Json kAbsent;
  const Json* found = find_member(object, key);
  return found != nullptr ? *found : kAbsent;
}

/// The value as a bool, a number or a std::string. Nothing if it has another type, or if T cannot
/// hold it; an integer must be written as one.
template <typename T>
[[nodiscard]] std::optional<T> value_as(const Json& value) {
  bool fits = false;
  if constexpr (std::is_same_v<T, bool>) {
    fits = value.is_boolean();
  } else if constexpr (std::is_integral_v<T>) {
    fits = value.is_number_unsigned()
               ? std::in_range<T>(value.get<uint64_t>())
               : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  } else if constexpr (std::is_floating_point_v<T>) {
    constexpr double kLargestFloat = 1e30;  // It leaves room for arithmetic.
    fits = value.is_number() &&
           (std::is_same_v<T, double> || std::abs(value.get<double>()) <= kLargestFloat);
  } else {
    static_assert(std::is_same_v<T, std::string>);
    fits = value.is_string();
  }
  if (!fits) return std::nullopt;
  return value.get<T>();
}

/// What value_as<T> takes, in words that can follow "must be".
template <typename T>
[[nodiscard]] constexpr std::string_view kind_of() {
  if (std::is_same_v<T, bool>) return "true or false";
  if (std::is_integral_v<T>) return "a whole number";
  return std::is_floating_point_v<T> ? "a number" : "a string";
}

}  // namespace minnow
