#pragma once

#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>

#include "base/json_value.h"
#include "engine/models.h"

namespace minnow::capi {

/// A JSON object of options or a request. A null value counts as absent.
class Arguments {
 public:
  /// Null `text` is an empty object. `parameter` names it in errors.
  Arguments(const char* text, std::string parameter);

  /// Null if it is absent.
  [[nodiscard]] Json* find(const std::string& key);

  /// Sets `target`, a bool, a number, a string or an optional one, if the key is present.
  template <typename T>
  void read(const std::string& key, T& target) {
    const Json* value = find(key);
    if (value != nullptr) convert(key, *value, target);
  }

  /// Throws if there is a key that nobody asked for, since it would silently do nothing.
  void finish() const;

  [[nodiscard]] Error fault(std::string_view key, std::string_view wanted) const;

 private:
  template <typename T>
  void convert(std::string_view key, const Json& value, std::optional<T>& target) const {
    convert(key, value, target.emplace());
  }

  template <typename T>
  void convert(std::string_view key, const Json& value, T& target) const {
    std::optional<T> given = value_as<T>(value);
    if (!given) {
      constexpr bool kHasRange = std::is_integral_v<T> && !std::is_same_v<T, bool>;
      throw fault(key, fmt::format("{}{}", kind_of<T>(), kHasRange ? " within its range" : ""));
    }
    target = *std::move(given);
  }

  std::string parameter_;
  Json object_;
  std::set<std::string> asked_;
};

/// Reads the options that chat and image models share.
[[nodiscard]] engine::ModelRequest read_model_request(const char* name, Arguments& options);

}  // namespace minnow::capi
