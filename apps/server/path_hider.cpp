#include "server/path_hider.h"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "base/environment.h"
#include "engine/engine.h"

namespace minnow::server {
namespace {

constexpr std::string_view kAroundPaths = " \t\n\"'`()[]<>:;,=";
constexpr bool kHasDrives = std::filesystem::path::preferred_separator == '\\';
constexpr std::string_view kSeparators = kHasDrives ? "/\\" : "/";

void drop_final_separators(std::string_view& path) {
  path = path.substr(0, path.find_last_not_of(kSeparators) + 1);
}

/// The length of the "\\server\", "\\?\" or "\\?\C:\" that `text` starts with, or 0. Text that is
/// quoted as JSON has all its backslashes in pairs, and is no path.
size_t share_length(std::string_view text) {
  if (!text.starts_with(R"(\\)")) return 0;
  const size_t end = text.find('\\', 2);
  if (end == 2 || end >= text.find_first_of(kAroundPaths)) return 0;
  const std::string_view rest = text.substr(end + 1);
  if (rest.empty() || rest.starts_with('\\')) return 0;
  return end + 1 + (rest.substr(1).starts_with(":\\") ? 3 : 0);
}

/// The length of the "/", "C:\" or share that `text` starts with, or 0.
size_t root_length(std::string_view text) {
  if (kHasDrives && text.starts_with('\\')) return share_length(text);
  if (kHasDrives && text.substr(1).starts_with(":\\")) return 3;
  return text.starts_with('/') && !text.starts_with("//") ? 1 : 0;
}

/// A place in a client's schema, such as /properties/a, only looks like a path.
bool leads_to_pointer(std::string_view before) {
  return before.ends_with(", at ") && before.find("the schema") != std::string_view::npos;
}

std::vector<std::filesystem::path> folders_in_use(engine::Engine& pool) {
  std::vector<std::filesystem::path> folders = {minnow_home(), user_cache_dir()};
  // Downloads that are offered later lie under one of these, if not under the last.
  for (const char* variable : {"HF_HOME", "HF_HUB_CACHE"}) {
    if (const auto folder = environment(variable)) folders.emplace_back(*folder);
  }
  for (const engine::PooledModel* offered : pool.models()) {
    const engine::PooledModel& model = *offered;
    if (model.opened) folders.push_back(model.opened->files().folder);
    if (model.pipeline) folders.push_back(model.pipeline->bundle().folder);
    for (const std::string& given : {model.request.model, model.request.flags.draft.value_or("")}) {
      if (std::error_code ignored; std::filesystem::exists(given, ignored)) {
        const bool is_folder = std::filesystem::is_directory(given, ignored);
        folders.push_back(is_folder ? given : std::filesystem::path(given).parent_path().string());
      }
    }
  }
  return folders;
}

}  // namespace

PathHider::PathHider(engine::Engine& pool) {
  for (const std::filesystem::path& folder : folders_in_use(pool)) {
    std::error_code ignored;
    for (const std::filesystem::path& spelling :
         {folder, folder.lexically_normal(), std::filesystem::absolute(folder, ignored),
          std::filesystem::weakly_canonical(folder, ignored)}) {
      const std::string whole = spelling.string();
      std::string_view form = whole;
      drop_final_separators(form);
      // A bare name is the model's id, which clients know.
      if (form.find_first_of(kSeparators) != std::string::npos) folders_.emplace_back(form);
    }
  }
  std::ranges::sort(folders_, std::greater(), &std::string::size);
}

size_t PathHider::path_length(std::string_view text) const {
  const auto folder = std::ranges::find_if(
      folders_, [&](const std::string& known) { return text.starts_with(known); });
  const size_t known = folder != folders_.end() ? folder->size() : 0;
  const size_t start = known > 0 ? known : root_length(text);
  if (start == 0) return 0;
  const size_t length = std::min(text.find_first_of(kAroundPaths, start), text.size());
  return known > 0 || text.find_first_of(kSeparators, start) < length ? length : 0;
}

std::string PathHider::without_paths(std::string_view message) const {
  std::string shown;
  for (size_t at = 0; at < message.size();) {
    const bool starts_word = at == 0 || kAroundPaths.find(message[at - 1]) != std::string::npos;
    const bool may_be_path = starts_word && !leads_to_pointer(message.substr(0, at));
    std::string_view path = message.substr(at, may_be_path ? path_length(message.substr(at)) : 0);
    if (path.empty()) {
      shown += message[at++];
      continue;
    }
    at += path.size();
    drop_final_separators(path);
    shown += path.substr(path.find_last_of(kSeparators) + 1);
  }
  return shown;
}

}  // namespace minnow::server
