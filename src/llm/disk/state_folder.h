#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "llm/disk/state_keys.h"

namespace minnow::llm {

/// What a stored file's name says: `<from>-<to>.<kind>`, with the keys in hexadecimal.
struct StateName {
  enum class Kind : uint8_t {
    kPage,  // These two serve the prefixes that are longer than `from`, up to `to`.
    kSnapshot,
    kDigest,  // An empty file: the model's file whose identity is `from` has the contents `to`.
  };

  Kind kind = Kind::kPage;
  StateKey from{};
  StateKey to{};

  [[nodiscard]] std::string text() const;
  auto operator<=>(const StateName&) const = default;
};

/// The names in a folder at one moment, sorted.
using StateListing = std::vector<StateName>;

/// Those of this kind that start at `from`.
[[nodiscard]] std::span<const StateName> names_from(const StateListing& listing,
                                                    StateName::Kind kind, const StateKey& from);

/// The private folder `minnow-states`, inside the one that the user names. The names of its files
/// are its only index, and a file appears whole, so threads and processes share it with no lock.
/// Files that are named in any other way are neither counted nor touched.
class StateFolder {
 public:
  static constexpr int64_t kMaxFiles = 16384;  // Every look-up lists them all.

  /// Creates it if need be. Throws kIo if it cannot be written to, or is not this user's own.
  StateFolder(const std::filesystem::path& parent, int64_t limit_bytes);

  [[nodiscard]] int64_t limit_bytes() const { return limit_bytes_; }
  [[nodiscard]] std::filesystem::path path_of(const StateName& name) const {
    return path_ / name.text();
  }

  /// Throws as the constructor does.
  [[nodiscard]] StateListing list() const;
  /// Marks a file as used now. Of those that are used together, the ones of later rows go first,
  /// since they are worthless without the earlier ones.
  void touch(const StateName& name, std::filesystem::file_time_type now, int64_t row) const;
  void remove(const StateName& name) const;
  /// Removes the least recently used files until so many more would fit.
  void make_room(int64_t bytes, int64_t files) const;

 private:
  void secure() const;

  std::filesystem::path path_;
  int64_t limit_bytes_;
};

}  // namespace minnow::llm
