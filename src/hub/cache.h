#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hub/listing.h"

namespace minnow::hub {

/// One repository's part of the cache, laid out as `huggingface_hub` does:
///
///     models--OWNER--NAME/blobs/HASH                  a file's contents
///                         snapshots/COMMIT/PATH       a link to them
///                         trees/COMMIT.json           the commit's listing
///                         refs/REVISION               a commit
///     .locks/models--OWNER--NAME/HASH.lock
class RepositoryCache {
 public:
  RepositoryCache(const std::filesystem::path& root, const std::string& repository);

  /// The repositories that have a folder in `root`.
  [[nodiscard]] static std::vector<std::string> repositories(const std::filesystem::path& root);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path blob(const RemoteFile& file) const;
  [[nodiscard]] std::filesystem::path partial_blob(const RemoteFile& file) const;
  [[nodiscard]] std::filesystem::path lock_of(const RemoteFile& file) const;

  [[nodiscard]] std::vector<std::string> commits() const;
  /// Commits by revision.
  [[nodiscard]] std::map<std::string, std::string> refs() const;
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  /// Empty if none is stored, or it is damaged.
  [[nodiscard]] std::optional<Listing> listing(const std::string& commit) const;
  /// The paths and sizes of what the snapshot holds now.
  [[nodiscard]] Listing present_files(const std::string& commit) const;

  /// Whether the snapshot has the file at its full size.
  [[nodiscard]] bool holds(const std::string& commit, const RemoteFile& file) const;
  /// How much of the file need not be fetched.
  [[nodiscard]] int64_t bytes_held(const std::string& commit, const RemoteFile& file) const;

  /// Makes the folders, and stores the listing. Files that only an earlier listing of the commit
  /// had leave the snapshot.
  void prepare(const std::string& commit, const Listing& listing) const;
  /// Puts the file's finished blob into the snapshot.
  void link(const std::string& commit, const RemoteFile& file) const;
  void set_ref(const std::string& revision, const std::string& commit) const;

  /// Forgets a branch or tag, but only if another names the same commit. Returns whether it did.
  [[nodiscard]] bool remove_alias(const std::string& revision) const;

  /// Deletes the snapshot and the blobs that only it uses, or with no commit, everything. Returns
  /// the bytes freed.
  [[nodiscard]] int64_t remove(const std::optional<std::string>& commit) const;
  /// The same for some files of a snapshot, which goes too if they were its last.
  [[nodiscard]] int64_t remove_files(const std::string& commit, const Listing& files) const;

 private:
  [[nodiscard]] std::filesystem::path listing_file(const std::string& commit) const;
  void refuse_if_downloading() const;
  void remove_snapshot(const std::string& commit) const;

  std::filesystem::path root_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

/// Follows links; -1 if there is no regular file.
[[nodiscard]] int64_t size_on_disk(const std::filesystem::path& path);

/// Deletes a file, a link or a whole folder, if it exists.
void remove_path(const std::filesystem::path& path);

}  // namespace minnow::hub
