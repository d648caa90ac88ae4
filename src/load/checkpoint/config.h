#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json_fwd.h"

namespace minnow::load {

/// An object in one of a checkpoint's JSON files. A null counts as absent. A value of the wrong
/// type, or an absent one with no fallback, throws kBadModel naming the file and the key.
class Config {
 public:
  [[nodiscard]] static Config read(const std::filesystem::path& path);
  /// An empty object if there is no such file.
  [[nodiscard]] static Config read_if_present(const std::filesystem::path& path);
  /// For settings that `file` stores in another form.
  [[nodiscard]] static Config of(std::shared_ptr<const Json> object, std::string file);

  /// With each key of the JSON object `defaults` that it lacks. A null stays a null.
  [[nodiscard]] Config with_defaults(std::string_view defaults) const;

  /// Null if absent.
  [[nodiscard]] const Json* find(std::string_view key) const;
  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }

  /// An empty object if absent.
  [[nodiscard]] Config section(std::string_view key) const;
  /// A whole number from 1 to 2^24.
  [[nodiscard]] int64_t size(std::string_view key, std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] double number(std::string_view key, std::optional<double> fallback = {}) const;
  [[nodiscard]] double positive(std::string_view key, std::optional<double> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view key, bool fallback) const;
  [[nodiscard]] std::string text(std::string_view key,
                                 std::optional<std::string> fallback = {}) const;

  // A lone value counts as a list of one, and an absent one as an empty list.
  [[nodiscard]] std::vector<int64_t> integers(std::string_view key) const;
  [[nodiscard]] std::vector<bool> flags(std::string_view key) const;
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;

  /// Throws kUnsupported if the key is there with another value.
  void require_size(std::string_view key, int64_t wanted) const;

  /// "FILE: 'KEY' `complaint`".
  [[nodiscard]] Error fault(std::string_view key, std::string_view complaint) const;
  /// Names the key and its value.
  [[nodiscard]] Error unsupported(std::string_view key, std::string_view advice = "") const;

 private:
  Config(std::shared_ptr<const Json> object, std::string file, std::string prefix);

  template <typename T>
  [[nodiscard]] T one(std::string_view key, std::optional<T> fallback) const;
  template <typename T>
  [[nodiscard]] std::vector<T> many(std::string_view key) const;
  template <typename T>
  [[nodiscard]] T typed(std::string_view key, const Json& value) const;

  std::shared_ptr<const Json> object_;
  std::string file_;
  std::string prefix_;  // The keys that lead to this object, each with a full stop.
};

}  // namespace minnow::load
