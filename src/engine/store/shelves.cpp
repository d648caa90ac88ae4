#include "engine/store/shelves.h"

#include <algorithm>
#include <set>
#include <system_error>

#include "base/environment.h"
#include "base/files.h"
#include "convert/standalone.h"
#include "engine/downloads.h"
#include "engine/model_names.h"
#include "hub/cache.h"
#include "hub/names.h"
#include "hub/selection.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

hub::Settings settings_of(hub::Service service) {
  return service == hub::Service::kModelScope ? hub::Settings::for_modelscope()
                                              : hub::Settings::from_environment();
}

/// Its cache is empty if there is no home.
hub::Settings conversions_beside(hub::Settings downloads) {
  const fs::path home = minnow_home();
  const char* service = downloads.service == hub::Service::kModelScope ? "modelscope" : "hub";
  downloads.cache = home.empty() ? home : home / "models" / service;
  return downloads;
}

std::vector<hub::Settings> download_shelves() {
  return {settings_of(hub::Service::kHuggingFace), settings_of(hub::Service::kModelScope)};
}

std::vector<hub::Settings> all_shelves() {
  std::vector<hub::Settings> shelves;
  for (const hub::Settings& downloads : download_shelves()) {
    shelves.push_back(downloads);
    shelves.push_back(conversions_beside(downloads));
  }
  return shelves;
}

std::string prefixed(const hub::Settings& shelf, const std::string& name) {
  return fmt::format("{}{}", hub::name_prefix(shelf.service), name);
}

/// The commit that `name` leads to, if the shelf has a snapshot of it.
std::optional<std::string> commit_on(const hub::Settings& shelf, const std::string& name) {
  if (shelf.cache.empty()) return std::nullopt;
  const hub::ModelName parsed = hub::parse_name(name);
  const hub::RepositoryCache cache(shelf.cache, parsed.repository);
  auto commit = cache.commit_of(parsed.revision_or_main());
  return commit && is_present(cache.snapshot(*commit)) ? commit : std::nullopt;
}

int64_t bytes_of_files(const hub::Listing& files) {
  int64_t bytes = 0;
  for (const hub::RemoteFile& file : files) bytes += file.size;
  return bytes;
}

std::vector<fs::path> counted_files(const hub::Settings& shelf, const hub::CachedModel& model) {
  if (!hub::parse_name(model.name).quant.empty()) return {model.folder};
  const hub::RepositoryCache cache(shelf.cache, repository_of(model.name));
  std::vector<fs::path> files;
  for (const hub::RemoteFile& file : hub::needed_files(cache.present_files(model.commit))) {
    files.push_back(model.folder / file.path);
  }
  return files;
}

/// Joins each conversion to its download, where that is still there.
void add_conversions(const hub::Settings& downloads, std::vector<Download>& found) {
  const hub::Settings shelf = conversions_beside(downloads);
  for (const hub::CachedModel& kept : hub::list_cached(shelf)) {
    const std::string repository = repository_of(kept.name);
    const fs::path snapshot =
        hub::RepositoryCache(downloads.cache, repository).snapshot(kept.commit);
    auto same = std::ranges::find(found, snapshot, &Download::snapshot);
    if (same == found.end()) same = found.insert(same, {.model = kept, .snapshot = snapshot});
    const bool is_sound = convert::is_sound_standalone(kept.folder);
    same->conversion = kept.folder;
    same->model.complete = is_sound || (same->model.complete && same->downloaded_bytes > 0);
    if (is_sound) same->model.folder = kept.folder;
    same->model.bytes =
        same->downloaded_bytes +
        bytes_of_files(hub::RepositoryCache(shelf.cache, repository).present_files(kept.commit));
  }
}

/// The two shelves may give one name to two commits. It stays with the one that it runs.
void settle_names(std::vector<Download>& found) {
  for (Download& download : found) {
    hub::CachedModel& model = download.model;
    const auto shares_name = [&](const Download& other) { return other.model.name == model.name; };
    if (std::ranges::count_if(found, shares_name) > 1 &&
        find_download(model.name) != model.folder) {
      model.name = fmt::format("{}@{}", repository_of(model.name), model.commit);
    }
  }
}

}  // namespace

Shelved::Shelved(const std::string& typed, bool offline)
    : full_name(hub_name_of(typed).value_or("")) {
  if (full_name.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "'{}' is not a hub name; write owner/name or owner/name@revision; {}", typed,
                advice_on_name(typed));
  }
  const bool is_modelscope = full_name.starts_with(hub::name_prefix(hub::Service::kModelScope));
  settings = settings_of(is_modelscope ? hub::Service::kModelScope : hub::Service::kHuggingFace);
  settings.offline = settings.offline || offline;
  name = full_name.substr(hub::name_prefix(settings.service).size());
}

hub::Settings Shelved::conversions() const { return conversions_beside(settings); }

std::optional<fs::path> Shelved::conversion_at(const std::string& commit) const {
  const fs::path shelf = conversions().cache;
  if (shelf.empty() || !hub::parse_name(name).quant.empty()) return std::nullopt;
  fs::path folder = hub::RepositoryCache(shelf, repository_of(name)).snapshot(commit);
  if (!convert::is_sound_standalone(folder)) return std::nullopt;
  return folder;
}

std::optional<fs::path> Shelved::find_conversion() const {
  if (const auto commit = commit_on(settings, name)) {
    if (auto folder = conversion_at(*commit)) return folder;
  }
  const auto commit = commit_on(conversions(), name);
  if (!commit || (!settings.cache.empty() && hub::find_cached(name, settings))) return std::nullopt;
  return conversion_at(*commit);
}

std::vector<Download> list_downloads() {
  std::vector<Download> all;
  for (const hub::Settings& shelf : download_shelves()) {
    if (shelf.cache.empty()) continue;
    std::vector<Download> found;
    for (const hub::CachedModel& model : hub::list_cached(shelf)) {
      found.push_back({model, false, model.bytes, model.folder, counted_files(shelf, model)});
    }
    for (const hub::CachedModel& adapters : hub::list_cached_adapters(shelf)) {
      found.push_back({adapters, true, adapters.bytes, adapters.folder});
    }
    add_conversions(shelf, found);
    for (Download& download : found) {
      download.model.name = prefixed(shelf, download.model.name);
      all.push_back(std::move(download));
    }
  }
  settle_names(all);
  std::ranges::sort(all, {}, [](const Download& download) { return download.model.name; });
  return all;
}

int64_t remove_download(const Shelved& model) {
  const hub::ModelName parsed = hub::parse_name(model.name);
  const hub::Settings conversions = model.conversions();
  const auto has_repository = [&](const hub::Settings& shelf) {
    return !shelf.cache.empty() &&
           is_present(hub::RepositoryCache(shelf.cache, parsed.repository).folder());
  };
  if (!has_repository(conversions) || !parsed.quant.empty()) {
    return hub::remove_cached(model.name, model.settings);
  }
  if (!parsed.revision) {
    const int64_t bytes =
        has_repository(model.settings) ? hub::remove_cached(model.name, model.settings) : 0;
    return bytes + hub::remove_cached(model.name, conversions);
  }
  const std::optional<fs::path> conversion = model.find_conversion();
  const auto downloaded = commit_on(model.settings, model.name);
  const auto commit = conversion ? conversion->filename().string() : downloaded;
  int64_t bytes = 0;
  if (downloaded == commit) bytes += hub::remove_cached(model.name, model.settings);
  if (commit_on(conversions, model.name) == commit) {
    bytes += hub::remove_cached(model.name, conversions);
  }
  return bytes;
}

std::vector<std::string> cached_repositories() {
  std::set<std::string> names;
  for (const hub::Settings& shelf : all_shelves()) {
    for (const std::string& repository : hub::RepositoryCache::repositories(shelf.cache)) {
      names.insert(prefixed(shelf, repository));
    }
  }
  return {names.begin(), names.end()};
}

std::map<fs::path, std::string> snapshot_folders() {
  std::map<fs::path, std::string> folders;
  for (const hub::Settings& shelf : all_shelves()) {
    for (const std::string& repository : hub::RepositoryCache::repositories(shelf.cache)) {
      const hub::RepositoryCache cache(shelf.cache, repository);
      for (const std::string& commit : cache.commits()) {
        folders[cache.snapshot(commit)] = prefixed(shelf, repository);
      }
    }
  }
  return folders;
}

fs::path download_cache(const std::string& name) { return Shelved(name).settings.cache; }

}  // namespace minnow::engine
