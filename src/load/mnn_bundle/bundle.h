#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/monitor.h"

namespace minnow::load {

/// A chat bundle's folder and its configuration: config.json, overridden by llm_config.json, with
/// context.json merged into `jinja.context`. Immutable; copies are cheap.
///
/// Keys are looked up by their current spelling (`top_k`, not `topK`). A known key that is present
/// has its documented type: one of another type is dropped with a warning.
class Bundle {
 public:
  /// `path` is the folder or its config.json. Warns of each key that will have no effect.
  [[nodiscard]] static Bundle open(const std::filesystem::path& path, const Monitor& monitor = {});

  /// With the keys of the object `config`, in place of those in its files.
  Bundle(std::filesystem::path folder, Json config, const Monitor& monitor = {});

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  /// Its config.json, or the file that it was opened by. It may not exist.
  [[nodiscard]] const std::filesystem::path& entry_file() const { return entry_; }
  [[nodiscard]] const Json& config() const { return *config_; }

  /// Null if the key is absent.
  [[nodiscard]] const Json* find(std::string_view key) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view key) const;
  [[nodiscard]] std::optional<int64_t> integer(std::string_view key) const;
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;

  /// The file that `key` names, or else `fallback`. It may not exist. A name that leads outside the
  /// folder throws kBadModel; a symbolic link inside it may point anywhere.
  [[nodiscard]] std::filesystem::path file(std::string_view key, std::string_view fallback) const;

  [[nodiscard]] std::filesystem::path graph_file() const;
  [[nodiscard]] std::filesystem::path weight_file() const;
  [[nodiscard]] std::filesystem::path tokenizer_file() const;

  /// The path of the file that sets `key`, for messages.
  [[nodiscard]] std::string source_of(std::string_view key) const;

  /// Whether config.json, the file that users edit, sets `key` and no other file overrides it.
  [[nodiscard]] bool is_users_key(std::string_view key) const;

  /// Tells the user that `key` has no effect, and why.
  void warn_ignored(std::string_view key, std::string_view reason, const Monitor& monitor) const;

  /// The keys that are present and that Minnow has no use for, such as MNN's own tuning.
  [[nodiscard]] std::vector<std::string> ignored_keys() const;

 private:
  Bundle() = default;
  void merge(const std::filesystem::path& source, Json keys, const Monitor& monitor);
  void warn_of_idle_keys(const Monitor& monitor) const;

  struct Source {
    std::string path;
    std::vector<std::string> keys;
  };

  std::filesystem::path folder_;
  std::filesystem::path entry_;  // Its config.json; empty if it was not opened from files.
  std::shared_ptr<const Json> config_;
  std::vector<Source> sources_;  // Later ones win.
};

}  // namespace minnow::load
