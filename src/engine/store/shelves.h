#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/hub.h"

// Each service has two shelves, with one layout: its downloads, and under minnow_home() the
// standalone conversions (convert/standalone.h) of checkpoints whose weights have been let go.
// A conversion has the name and the commit of its download, whose small files stay where they were.
//
// This folder is built only with MINNOW_HUB.

namespace minnow::engine {

/// A model on its service.
struct Shelved {
  /// `typed` is anything that hub_name_of() takes, and otherwise it throws.
  explicit Shelved(const std::string& typed, bool offline = false);

  /// Its `cache` is empty if there is no home folder.
  [[nodiscard]] hub::Settings conversions() const;

  /// The sound conversion that the name leads to, unless it leads to a whole download of another
  /// commit.
  [[nodiscard]] std::optional<std::filesystem::path> find_conversion() const;
  /// That of one commit, if it is sound.
  [[nodiscard]] std::optional<std::filesystem::path> conversion_at(const std::string& commit) const;

  std::string full_name;
  std::string name;  // With no prefix, as the hub's functions take it.
  hub::Settings settings;
};

/// What the shelves hold of one commit of a model, or of a repository of adapters.
struct Download {
  /// With its full name. If there is a conversion, that is its folder, and counts in its bytes.
  hub::CachedModel model;
  bool is_adapter = false;
  int64_t downloaded_bytes = 0;
  std::filesystem::path snapshot;            // Where it was downloaded to; it may be gone.
  std::vector<std::filesystem::path> files;  // Those there that its bytes count.
  std::filesystem::path conversion;          // Empty if there is none.
};

/// Sorted by name.
[[nodiscard]] std::vector<Download> list_downloads();

/// Takes the revision, or the whole repository, off both shelves. Returns the bytes freed.
int64_t remove_download(const Shelved& model);

}  // namespace minnow::engine
