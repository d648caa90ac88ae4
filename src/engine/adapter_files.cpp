#include "engine/adapter_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "diffusion/adapter.h"
#include "engine/downloads.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAdapterEnding = ".safetensors";

// A whole model's weights are no adapter, and are too large to fetch in vain.
bool may_be_adapter(const std::string& path) {
  const std::string name = fs::path(path).filename().string();
  return name.ends_with(kAdapterEnding) && !name.starts_with('.') &&
         !name.starts_with("diffusion_pytorch_model") && !name.starts_with("model.") &&
         !name.starts_with("model-");
}

// `wanted` may be empty. `place` is how the user named where `paths` are.
std::string choose_adapter(std::vector<std::string> paths, const std::string& wanted,
                           std::string_view place) {
  for (const char* standard : {"pytorch_lora_weights.safetensors", diffusion::kPeftWeightsFile}) {
    const std::string path = wanted.empty() ? standard : wanted;
    if (std::ranges::count(paths, path) > 0) return path;
  }
  std::erase_if(paths, [](const std::string& path) { return !may_be_adapter(path); });
  if (wanted.empty() && paths.size() == 1) return paths[0];
  if (paths.empty()) {
    throw Error(ErrorCode::kNotFound,
                "there is no adapter in {}: no .safetensors file, or only "
                "those of a whole model",
                place);
  }
  std::ranges::sort(paths);
  throw Error(ErrorCode::kNotFound, "{}; give {}/FILE with one of {:.2000}",
              wanted.empty() ? "there are several adapters" : "there is no " + wanted, place,
              fmt::to_string(fmt::join(paths, ", ")));
}

fs::path adapter_in_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename().string());
  }
  return folder / choose_adapter(std::move(names), "", folder.string());
}

}  // namespace

fs::path fetch_adapter(const std::string& repository, const std::string& path, bool offline,
                       const Monitor& monitor) {
  std::string chosen;
  const auto choose = [&](const std::vector<std::string>& paths) {
    chosen = choose_adapter(paths, path, repository);
    std::vector<std::string> needed{chosen};
    if (fs::path file = chosen; file.filename() == diffusion::kPeftWeightsFile) {
      needed.push_back(file.replace_filename(diffusion::kPeftSettingsFile).generic_string());
    }
    return needed;
  };
  const fs::path folder = fetch_adapter_files(repository, choose, offline, monitor);
  return folder / chosen;
}

fs::path locate_adapter(const std::string& name, bool offline, const Monitor& monitor) {
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) return adapter_in_folder(name);
  if (fs::exists(name, ignored)) return name;
  const size_t owner_end = name.find('/');
  const size_t end = name.ends_with(kAdapterEnding) && owner_end != std::string::npos
                         ? name.find_first_of("/:", owner_end + 1)
                         : std::string::npos;
  const std::string repository = name.substr(0, end);
  if (repository.ends_with(kAdapterEnding) || !is_hub_name(repository)) {
    throw Error(ErrorCode::kNotFound,
                "\"{}\": no such file; an adapter is a .safetensors file, or a hub name such as "
                "owner/name or owner/name/FILE.safetensors",
                name);
  }
  // A mistyped path has the form of a name too, and a stranger may own that name.
  const std::string owner = name.substr(0, owner_end);
  if (fs::is_directory(owner, ignored) && repository.find('@') == std::string::npos) {
    throw Error(ErrorCode::kNotFound,
                "\"{}\": no such file in {}/; if you mean the hub's {}, add @main to that name",
                name, owner, repository);
  }
  return fetch_adapter(repository, end == std::string::npos ? "" : name.substr(end + 1), offline,
                       monitor);
}

}  // namespace minnow::engine
