#include "cli/chat/typed_paths.h"

#include <algorithm>
#include <optional>
#include <system_error>

#include "base/environment.h"
#include "cli/format.h"

namespace minnow::cli {

namespace fs = std::filesystem;

constexpr std::string_view kSeparators = fs::path::preferred_separator == '/' ? "/" : "/\\";

fs::path typed_path(std::string_view typed) {
  std::error_code ignored;
  if (fs::exists(typed, ignored)) return typed;
  std::string path;
  if (typed.size() > 1 && (typed[0] == '"' || typed[0] == '\'') && typed.ends_with(typed[0])) {
    path = typed.substr(1, typed.size() - 2);
  } else {
    for (size_t i = 0; i < typed.size(); ++i) {
      if (typed[i] == '\\' && fs::path::preferred_separator == '/' && i + 1 < typed.size()) ++i;
      path += typed[i];
    }
  }
  return with_home_expanded(path);
}

std::vector<std::string> path_endings(std::string_view typed) {
  const size_t name_start = typed.find_last_of(kSeparators) + 1;
  const std::string_view start = typed.substr(name_start);
  const fs::path folder = name_start == 0 ? "." : typed_path(typed.substr(0, name_start));
  std::vector<std::string> endings;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    const bool is_hidden = name.starts_with('.') && start.empty();
    if (!name.starts_with(start) || is_hidden || harmless(name) != name) continue;
    std::error_code ignored;
    endings.push_back(name.substr(start.size()) + (entry->is_directory(ignored) ? "/" : ""));
  }
  std::ranges::sort(endings);
  return endings;
}

}  // namespace minnow::cli
