#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// All that Minnow stores, by what it belongs to: the downloads, what is under minnow_home(), and
// the prompt caches.

namespace minnow::engine {

struct Stored {
  enum class Kind : uint8_t {
    kModel,  // This and the next are downloads.
    kAdapter,
    kLocalModel,  // What was made from a model that the user gave by its path.
    kLoneBundle,  // The same where that model is gone, and this still runs in its place.
    kOrphan,      // What was made from a model that has changed or gone, and cannot be used.
    kPromptCache,
    kGpuKernels,
    kProfiles,
  };

  [[nodiscard]] int64_t bytes() const { return own_bytes + converted_bytes + packed_bytes; }

  Kind kind = Kind::kModel;
  std::string name;  // What remove_stored() takes: a hub name, or a path.
  std::filesystem::path path;
  std::string commit;  // Only of a download, as are the next two.
  bool complete = true;
  bool checkpoint_dropped = false;

  int64_t own_bytes = 0;  // Of a download, a prompt cache and so on.
  int64_t converted_bytes = 0;
  int64_t packed_bytes = 0;
  /// The files and folders to delete with it. Those of a download itself are not among them.
  std::vector<std::filesystem::path> made;
};

struct StorageSurvey {
  std::vector<Stored> entries;  // By kind, and then by name.
  int64_t bytes = 0;            // What entries share counts once.
};

[[nodiscard]] StorageSurvey survey_storage();

/// Deletes the entry of that name, or all those of a hub's model, and returns the bytes freed. The
/// user's own files are never touched. Unlike remove_model(), it is only for the local user.
int64_t remove_stored(const std::string& name);

/// Deletes each entry of the kind kOrphan, and returns the bytes freed.
int64_t remove_orphans();

}  // namespace minnow::engine
