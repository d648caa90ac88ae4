#include "hub/cache.h"

#include <algorithm>
#include <set>
#include <system_error>
#include <tuple>

#include "base/files.h"
#include "base/path_within.h"
#include "hub/names.h"

namespace minnow::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";
constexpr int64_t kMaxRefBytes = 256;
constexpr int64_t kMaxListingBytes = 64 << 20;

/// Tells backup programs to skip the cache.
constexpr std::string_view kCacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n";

const std::string& blob_name(const RemoteFile& file) {
  return file.sha256.empty() ? file.git_sha1 : file.sha256;
}

/// Sorted, and relative to `folder`, which need not exist. Links are not followed.
template <typename Iterator>
std::vector<std::string> entries_of(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (Iterator entry(folder, error); !error && entry != Iterator(); entry.increment(error)) {
    names.push_back(path_within(folder, entry->path()).generic_string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

constexpr auto children = entries_of<fs::directory_iterator>;
constexpr auto descendants = entries_of<fs::recursive_directory_iterator>;

/// What all the names of one file share. A link cannot be told by reading it: it may be a hard one,
/// and a share of a Linux machine shows Windows its symbolic links as plain files.
using FileIdentity = std::tuple<uint64_t, uint64_t, int64_t>;

/// Nothing if there is no file, or its file system does not number files.
std::optional<FileIdentity> identity_of(const fs::path& path) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  if (!status || status->inode == 0) return std::nullopt;
  return FileIdentity(status->device, status->inode, status->size);
}

int64_t bytes_under(const fs::path& folder) {
  int64_t bytes = 0;
  std::set<FileIdentity> counted;
  for (const std::string& name : descendants(folder)) {
    if (std::error_code error; fs::is_symlink(folder / name, error)) continue;
    const std::optional<FileIdentity> file = identity_of(folder / name);
    if (file && !counted.insert(*file).second) continue;
    bytes += std::max<int64_t>(size_on_disk(folder / name), 0);
  }
  return bytes;
}

/// The names of the files in `blobs` that the links under `folder` lead to.
std::set<std::string> linked_blobs(const fs::path& folder, const fs::path& blobs) {
  std::set<FileIdentity> linked;
  for (const std::string& name : descendants(folder)) {
    if (const auto file = identity_of(folder / name)) linked.insert(*file);
  }
  std::set<std::string> names;
  for (const std::string& name : children(blobs)) {
    if (!is_sha1(name) && !is_sha256(name)) continue;
    const std::optional<FileIdentity> blob = identity_of(blobs / name);
    if (blob && linked.contains(*blob)) names.insert(name);
  }
  return names;
}

}  // namespace

int64_t size_on_disk(const fs::path& path) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  return status && status->is_regular ? status->size : -1;
}

void remove_path(const fs::path& path) {
  std::error_code error;
  os::remove_all(path, error);
  if (error) throw Error(ErrorCode::kIo, "{}: cannot delete: {}", path.string(), error.message());
}

RepositoryCache::RepositoryCache(const fs::path& root, const std::string& repository)
    : root_(root) {
  if (root.empty()) {
    throw Error(ErrorCode::kIo, "there is no home folder to keep downloads in; set HF_HOME");
  }
  std::string name = std::string(kFolderPrefix) + repository;
  name.replace(name.find('/'), 1, "--");
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::vector<std::string> RepositoryCache::repositories(const fs::path& root) {
  std::vector<std::string> found;
  for (std::string name : children(root)) {
    const size_t divide = name.find("--", kFolderPrefix.size());
    if (!name.starts_with(kFolderPrefix) || divide == std::string::npos) continue;
    name.replace(divide, 2, "/").erase(0, kFolderPrefix.size());
    if (is_model_name(name)) found.push_back(name);
  }
  return found;
}

fs::path RepositoryCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepositoryCache::blob(const RemoteFile& file) const {
  return folder_ / "blobs" / blob_name(file);
}

fs::path RepositoryCache::partial_blob(const RemoteFile& file) const {
  return blob(file) += ".incomplete";
}

fs::path RepositoryCache::lock_of(const RemoteFile& file) const {
  return locks_ / (blob_name(file) + ".lock");
}

fs::path RepositoryCache::listing_file(const std::string& commit) const {
  return folder_ / "trees" / (commit + ".json");
}

std::vector<std::string> RepositoryCache::commits() const {
  std::vector<std::string> names = children(folder_ / "snapshots");
  std::erase_if(names, [](const std::string& name) { return !is_sha1(name); });
  return names;
}

std::map<std::string, std::string> RepositoryCache::refs() const {
  std::map<std::string, std::string> found;
  for (const std::string& revision : descendants(folder_ / "refs")) {
    if (const auto commit = commit_of(revision)) found[revision] = *commit;
  }
  return found;
}

std::optional<std::string> RepositoryCache::commit_of(const std::string& revision) const {
  if (is_sha1(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (size_on_disk(ref) < 0 || size_on_disk(ref) > kMaxRefBytes) return std::nullopt;
  std::string commit = read_file(ref);
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  return is_sha1(commit) ? std::optional(commit) : std::nullopt;
}

std::optional<Listing> RepositoryCache::listing(const std::string& commit) const {
  try {
    return read_stored_listing(read_file(listing_file(commit), kMaxListingBytes));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Listing RepositoryCache::present_files(const std::string& commit) const {
  Listing files;
  for (const std::string& path : descendants(snapshot(commit))) {
    const int64_t size = size_on_disk(snapshot(commit) / path);
    if (size >= 0) files.push_back({path, size});
  }
  return files;
}

bool RepositoryCache::holds(const std::string& commit, const RemoteFile& file) const {
  return size_on_disk(snapshot(commit) / file.path) == file.size;
}

int64_t RepositoryCache::bytes_held(const std::string& commit, const RemoteFile& file) const {
  if (holds(commit, file) || size_on_disk(blob(file)) == file.size) return file.size;
  const int64_t partial = size_on_disk(partial_blob(file));
  return partial >= 0 && partial <= file.size ? partial : 0;
}

void RepositoryCache::prepare(const std::string& commit, const Listing& files) const {
  for (const fs::path& path : {folder_ / "blobs", folder_ / "trees", locks_}) make_folders(path);
  if (size_on_disk(root_ / "CACHEDIR.TAG") < 0) write_file(root_ / "CACHEDIR.TAG", kCacheTag);
  // A mirror may give a repository that was exported again the commit that it had before.
  for (const RemoteFile& old : listing(commit).value_or(Listing())) {
    const auto now = std::ranges::find(files, old.path, &RemoteFile::path);
    if (now == files.end() || blob_name(*now) != blob_name(old)) {
      remove_path(snapshot(commit) / old.path);
    }
  }
  // The listing comes first: it is what shows that a snapshot is unfinished.
  write_file(listing_file(commit), write_stored_listing(files));
  make_folders(snapshot(commit));
}

void RepositoryCache::link(const std::string& commit, const RemoteFile& file) const {
  const fs::path path = snapshot(commit) / file.path;
  make_folders(path.parent_path());
  remove_path(path);
  std::error_code error;
  fs::create_symlink(blob(file).lexically_relative(path.parent_path()), path, error);
  // On Windows, or on a file system without links, the snapshot holds the file itself. But the blob
  // must stay if another program has linked a snapshot to it.
  if (error && linked_blobs(folder_ / "snapshots", folder_ / "blobs").contains(blob_name(file))) {
    fs::create_hard_link(blob(file), path, error);
  } else if (error) {
    os::rename(blob(file), path, error);
  }
  if (error) throw Error(ErrorCode::kIo, "{}: cannot create: {}", path.string(), error.message());
}

void RepositoryCache::set_ref(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path ref = folder_ / "refs" / revision;
  make_folders(ref.parent_path());
  write_file(ref, commit);
}

bool RepositoryCache::remove_alias(const std::string& revision) const {
  const std::map<std::string, std::string> all = refs();
  const auto named = all.find(revision);
  if (named == all.end()) return false;
  const auto shares = [&](const auto& ref) { return ref.second == named->second; };
  if (std::ranges::count_if(all, shares) == 1) return false;
  remove_path(folder_ / "refs" / revision);
  return true;
}

void RepositoryCache::remove_snapshot(const std::string& commit) const {
  for (const auto& [revision, target] : refs()) {
    if (target == commit) remove_path(folder_ / "refs" / revision);
  }
  const std::set<std::string> used = linked_blobs(snapshot(commit), folder_ / "blobs");
  remove_path(snapshot(commit));
  const std::set<std::string> kept = linked_blobs(folder_ / "snapshots", folder_ / "blobs");
  for (const std::string& name : used) {
    if (!kept.contains(name)) remove_path(folder_ / "blobs" / name);
  }
  for (const RemoteFile& file : listing(commit).value_or(Listing()))
    remove_path(partial_blob(file));
  remove_path(listing_file(commit));
}

void RepositoryCache::refuse_if_downloading() const {
  for (const std::string& name : children(locks_)) {
    if (name.ends_with(".lock") && !FileLock(locks_ / name).try_lock()) {
      throw Error(ErrorCode::kIo, "another process is downloading it; stop that first");
    }
  }
}

int64_t RepositoryCache::remove_files(const std::string& commit, const Listing& files) const {
  refuse_if_downloading();
  const int64_t before = bytes_under(folder_);
  std::set<std::string> used = linked_blobs(snapshot(commit), folder_ / "blobs");
  for (const RemoteFile& file : files) {
    remove_path(snapshot(commit) / file.path);
    if (blob_name(file).empty()) continue;
    used.insert(blob_name(file));
    remove_path(partial_blob(file));
  }
  const std::set<std::string> kept = linked_blobs(folder_ / "snapshots", folder_ / "blobs");
  for (const std::string& name : used) {
    if (!kept.contains(name)) remove_path(folder_ / "blobs" / name);
  }
  const int64_t freed = before - bytes_under(folder_);
  const auto is_begun = [&](const RemoteFile& file) {
    return size_on_disk(partial_blob(file)) > 0;
  };
  const bool has_more = !present_files(commit).empty() ||
                        std::ranges::any_of(listing(commit).value_or(Listing()), is_begun);
  return has_more ? freed : freed + remove(commit);
}

int64_t RepositoryCache::remove(const std::optional<std::string>& commit) const {
  refuse_if_downloading();
  const int64_t before = bytes_under(folder_);
  if (commit) remove_snapshot(*commit);
  if (!commit || commits().empty()) remove_path(folder_);
  return before - bytes_under(folder_);
}

}  // namespace minnow::hub
