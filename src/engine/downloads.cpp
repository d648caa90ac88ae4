// The rest of downloads.h is in the folder store.

#include "engine/downloads.h"

#include <system_error>

#include "base/environment.h"
#include "base/hash.h"
#include "engine/model_names.h"

namespace minnow::engine {

namespace fs = std::filesystem;

bool names_download(const std::string& model) {
  std::error_code ignored;
  return !fs::exists(model, ignored) && hub_name_of(model);
}

std::string published_picture_model(std::string_view variant) {
  return fmt::format("yunfengwang/Qwen-Image-2.1-MNN-{}", variant);
}

bool is_published_picture_model(const std::string& name) {
  return name.starts_with(published_picture_model(""));
}

fs::path packed_folder_of(const fs::path& folder) {
  const fs::path home = minnow_home();
  if (home.empty()) return {};
  std::error_code ignored;
  const uint64_t key = hash_text(fs::weakly_canonical(folder, ignored).string());
  return home / "packed" / fmt::format("hub-{:016x}", key);
}

}  // namespace minnow::engine
