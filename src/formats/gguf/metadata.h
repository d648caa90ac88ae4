#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/json_fwd.h"
#include "formats/gguf/cursor.h"

namespace minnow::gguf {

/// A file's keys and values. Faults throw kBadModel, naming no file.
class Metadata {
 public:
  /// Longer lists are not among the settings().
  static constexpr uint64_t kLongestSetting = 1024;

  Metadata() = default;
  /// Reads `count` of them. `cursor` started at the beginning of `file`.
  Metadata(const Bytes& file, Cursor& cursor, uint64_t count);

  /// An object of objects, parted at each key's first full stop: {"llama": {"rope.freq_base": 1}}.
  /// It has every single value, and the short lists of numbers and flags.
  [[nodiscard]] const std::shared_ptr<const Json>& settings() const { return settings_; }

  /// The items of a list of any length; none if there is no such list. The texts lie in the file.
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view key) const;
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;

 private:
  struct List {
    uint32_t type = 0;
    uint64_t count = 0;
    Bytes items;
  };

  /// Returns null for one that is no setting.
  Json read_list(std::string_view key, const Bytes& file, Cursor& cursor);

  std::shared_ptr<const Json> settings_;
  std::map<std::string, List, std::less<>> lists_;
};

}  // namespace minnow::gguf
