#include "api/downloads.h"

#include <system_error>

#include "base/environment.h"
#include "base/hash.h"
#include "convert/checkpoint.h"
#include "convert/convert.h"

namespace minnow::api {

namespace fs = std::filesystem;

bool names_download(const std::string& model) {
  std::error_code ignored;
  return !fs::exists(model, ignored) && is_hub_name(model);
}

fs::path packed_folder_of(const fs::path& folder) {
  const fs::path home = minnow_home();
  if (home.empty()) return {};
  std::error_code ignored;
  const uint64_t key = hash_text(fs::weakly_canonical(folder, ignored).string());
  return home / "packed" / fmt::format("hub-{:016x}", key);
}

#ifdef MINNOW_HAS_HUB

namespace {

hub::Settings hub_settings(bool offline = false) {
  hub::Settings settings = hub::Settings::from_environment();
  settings.offline = settings.offline || offline;
  return settings;
}

}  // namespace

bool is_hub_name(const std::string& text) { return hub::is_model_name(text); }

fs::path fetch_model(const std::string& name, bool offline, const Monitor& monitor) {
  hub::Settings settings = hub_settings(offline);
  settings.vet_checkpoint = convert::check_architecture;
  return hub::fetch(name, settings, monitor);
}

fs::path pull_model(const std::string& name, bool offline, const Monitor& monitor) {
  hub::Settings settings = hub_settings(offline);
  // Other programs share the cache, so a model that Minnow cannot run may still be wanted.
  settings.vet_checkpoint = [&](const fs::path& folder) {
    try {
      convert::check_architecture(folder);
    } catch (const Error& error) {
      monitor.warn(fmt::format("Minnow will not be able to run {}: {}", name, error.what()));
    }
  };
  if (settings.offline) return hub::fetch(name, settings, monitor);
  return hub::download(hub::plan_download(name, settings, monitor), settings, monitor);
}

std::vector<hub::CachedModel> downloaded_models() { return hub::list_cached(hub_settings()); }

int64_t remove_model(const std::string& name) {
  const std::vector<hub::CachedModel> before = downloaded_models();
  const int64_t bytes = hub::remove_cached(name, hub_settings());
  std::error_code ignored;
  for (const hub::CachedModel& model : before) {
    if (fs::exists(model.folder, ignored)) continue;
    convert::remove_conversions(model.folder);
    fs::remove_all(packed_folder_of(model.folder), ignored);
  }
  return bytes;
}

#else

namespace {

Error no_hub() { return {ErrorCode::kUnsupported, "this build of Minnow cannot download models"}; }

}  // namespace

bool is_hub_name(const std::string&) { return false; }
fs::path fetch_model(const std::string&, bool, const Monitor&) { throw no_hub(); }
fs::path pull_model(const std::string&, bool, const Monitor&) { throw no_hub(); }
std::vector<hub::CachedModel> downloaded_models() { throw no_hub(); }
int64_t remove_model(const std::string&) { throw no_hub(); }

#endif

}  // namespace minnow::api
