#include "engine/store/storage.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>
#include <tuple>

#include "backends/cpu/linear/packed_files.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/mapped_file.h"
#include "convert/conversion_home.h"
#include "engine/downloads.h"
#include "engine/model_names.h"
#include "engine/prompt_cache_places.h"
#include "engine/store/fetch_marks.h"
#include "engine/store/shelves.h"
#include "hub/cache.h"
#include "load/gguf/gguf_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;
using Kind = Stored::Kind;

/// The file itself, or all those in the folder. Links to folders are not followed.
std::vector<fs::path> files_at(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored)) files.push_back(entry->path());
  }
  return files;
}

fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return (fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "").parent_path();
}

bool holds_bundle(const fs::path& conversions) {
  return std::ranges::any_of(files_at(conversions),
                             [](const fs::path& file) { return file.extension() == ".mnn"; });
}

class Surveyor {
 public:
  StorageSurvey survey() && {
    for (const Download& download : list_downloads()) add_download(download);
    if (!home_.empty()) add_home();
    for (const PromptCachePlace& place : prompt_cache_places()) {
      Stored& entry = entries_[entry_at(place.folder, Kind::kPromptCache)];
      for (const fs::path& state : place.states) entry.own_bytes += take(entry, state);
      entry.made.push_back(place.note);
    }
    StorageSurvey survey{.bytes = -counted_twice_};
    for (Stored& entry : entries_) {
      survey.bytes += entry.bytes();
      if (entry.bytes() > 0 || !entry.commit.empty()) survey.entries.push_back(std::move(entry));
    }
    std::ranges::sort(survey.entries, {},
                      [](const Stored& entry) { return std::tie(entry.kind, entry.name); });
    return survey;
  }

 private:
  /// Revisions share blobs, and copies of a checkpoint share its tensors.
  int64_t count(const fs::path& path) {
    int64_t bytes = 0;
    for (const fs::path& file : files_at(path)) {
      const std::optional<FileStamp> stamp = FileStamp::of(file);
      if (!stamp) continue;
      bytes += stamp->size;
      if (!seen_.emplace(stamp->inode, stamp->size).second) counted_twice_ += stamp->size;
    }
    return bytes;
  }

  int64_t take(Stored& entry, const fs::path& path) {
    entry.made.push_back(path);
    return count(path);
  }

  /// The index of the entry of that path and kind, which is added if it is new.
  size_t entry_at(const fs::path& path, Kind kind) {
    const auto [known, is_new] = by_path_.emplace(std::pair(path, kind), entries_.size());
    if (is_new) entries_.push_back({.kind = kind, .name = path.string(), .path = path});
    return known->second;
  }

  void add_download(const Download& download) {
    const hub::CachedModel& model = download.model;
    Stored entry{.kind = download.is_adapter ? Kind::kAdapter : Kind::kModel,
                 .name = model.name,
                 .path = model.folder,
                 .commit = model.commit,
                 .complete = model.complete,
                 .own_bytes = download.downloaded_bytes,
                 .converted_bytes = model.bytes - download.downloaded_bytes};
    entry.checkpoint_dropped = model.folder == download.conversion &&
                               convert::files_with(download.snapshot, {".safetensors"}).empty();
    for (const fs::path& file : download.files) {
      owners_.emplace(real_path(file), entries_.size());
      count(file);
    }
    for (const fs::path& place : {download.snapshot, download.conversion}) {
      if (place.empty() || home_.empty()) continue;
      for (const fs::path& made : {convert::conversions_of(place), packed_folder_of(place)}) {
        owners_.emplace(real_path(made), entries_.size());
        entry.made.push_back(made);
      }
    }
    if (!download.conversion.empty()) owners_[real_path(download.conversion)] = entries_.size();
    entries_.push_back(std::move(entry));
  }

  void add_home() {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(home_ / "converted", ignored)) {
      add_conversions(entry.path());
    }
    for (const fs::path& file : files_at(home_ / "packed")) add_packed(file);
    for (const auto& [name, kind] :
         {std::pair("gpu", Kind::kGpuKernels), {"profiles", Kind::kProfiles}}) {
      Stored& entry = entries_[entry_at(home_ / name, kind)];
      entry.own_bytes = take(entry, home_ / name);
    }
  }

  /// A folder that does not say what it was made from goes by its own path, and is no orphan.
  size_t owner_of_conversions(const fs::path& folder) {
    if (const auto owner = owner_of(folder)) return *owner;
    const fs::path source = convert::recorded_source(folder).value_or(folder);
    if (is_present(source)) return entry_at(source, Kind::kLocalModel);
    return entry_at(source, holds_bundle(folder) ? Kind::kLoneBundle : Kind::kOrphan);
  }

  void add_conversions(const fs::path& folder) {
    const size_t owner = owner_of_conversions(folder);
    owners_.emplace(real_path(folder), owner);
    entries_[owner].converted_bytes += take(entries_[owner], folder);
  }

  /// The entry that has the file, or a folder around it.
  [[nodiscard]] std::optional<size_t> owner_of(const fs::path& file) const {
    for (fs::path path = real_path(file); path.has_relative_path(); path = path.parent_path()) {
      if (const auto found = owners_.find(path); found != owners_.end()) return found->second;
    }
    return std::nullopt;
  }

  size_t owner_of_packed(const fs::path& file, const fs::path& source) {
    if (source.empty()) return entry_at(home_ / "packed", Kind::kOrphan);
    if (const auto owner = owner_of(file)) return *owner;
    if (const auto owner = owner_of(source)) return *owner;
    return entry_at(load::is_gguf(source) ? source : source.parent_path(), Kind::kLocalModel);
  }

  void add_packed(const fs::path& file) {
    try {
      const std::optional<cpu::PackedFile> packed = cpu::inspect_packed_file(file);
      if (!packed) return;
      const size_t owner = owner_of_packed(file, packed->source);
      Stored& entry = entries_[owner];
      entry.packed_bytes += take(entry, file) + take(entry, packed->stamp);
    } catch (const Error&) {
      return;  // It is another user's, or has just been removed.
    }
  }

  fs::path home_ = minnow_home().empty() ? fs::path() : real_path(minnow_home());
  std::vector<Stored> entries_;
  std::map<std::pair<fs::path, Kind>, size_t> by_path_;
  std::map<fs::path, size_t> owners_;  // By the real path of a file or a folder.
  std::set<std::pair<uint64_t, int64_t>> seen_;
  int64_t counted_twice_ = 0;
};

/// Returns the bytes freed, which leave out a file that has another name too.
int64_t remove_made(const Stored& entry) {
  int64_t bytes = 0;
  for (const fs::path& path : entry.made) {
    for (const fs::path& file : files_at(path)) {
      std::error_code ignored;
      if (fs::hard_link_count(file, ignored) == 1) bytes += hub::size_on_disk(file);
    }
    hub::remove_path(path);
  }
  return bytes;
}

}  // namespace

StorageSurvey survey_storage() { return Surveyor().survey(); }

int64_t remove_model(const std::string& name) {
  const Shelved model(name);
  const StorageSurvey before = survey_storage();
  int64_t bytes = remove_download(model);
  for (const Stored& entry : before.entries) {
    const bool is_its =
        !entry.commit.empty() && repository_of(entry.name) == repository_of(model.full_name);
    if (is_its && !is_present(entry.path)) bytes += remove_made(entry);
  }
  sweep_fetch_marks();
  return bytes;
}

int64_t remove_stored(const std::string& name) {
  if (is_hub_name(name) && std::ranges::count(cached_repositories(), repository_of(name)) > 0) {
    return remove_model(name);
  }
  const fs::path path = real_path(name);
  std::optional<int64_t> bytes;
  for (const Stored& entry : survey_storage().entries) {
    if (entry.commit.empty() && entry.path == path) bytes = bytes.value_or(0) + remove_made(entry);
  }
  if (bytes) return *bytes;
  if (!is_present(name)) return remove_model(name);
  throw Error(ErrorCode::kNotFound,
              "{}: Minnow stores nothing for it, and never deletes your own files; give a "
              "download's owner/name, or another name that `minnow list` shows",
              name);
}

int64_t remove_orphans() {
  int64_t bytes = 0;
  for (const Stored& entry : survey_storage().entries) {
    if (entry.kind == Kind::kOrphan) bytes += remove_made(entry);
  }
  sweep_fetch_marks();
  return bytes;
}

}  // namespace minnow::engine
