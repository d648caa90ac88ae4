// What stands for the folder above in a build without MINNOW_HUB.

#include "engine/downloads.h"
#include "engine/store/preview.h"
#include "engine/store/spare_weights.h"
#include "engine/store/storage.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

Error no_hub() { return {ErrorCode::kUnsupported, "this build of Minnow cannot download models"}; }

}  // namespace

bool is_hub_name(const std::string&) { return false; }
bool is_offline(bool) { return true; }
std::optional<fs::path> find_download(const std::string&, std::string_view) { return std::nullopt; }
std::vector<std::string> cached_repositories() { return {}; }
std::map<fs::path, std::string> snapshot_folders() { return {}; }
fs::path download_cache(const std::string&) { return {}; }
std::optional<Preview> preview_download(const ModelRequest&, const Monitor&) { return {}; }
bool has_checkpoint(const std::string&) { return false; }
int64_t spare_checkpoint_bytes(const std::string&) { return 0; }
void complete_picture_model(const std::string&, const fs::path&, bool, const Monitor&) {}

fs::path fetch_model(const std::string&, ModelUse, bool, const Monitor&, const Notice&) {
  throw no_hub();
}
fs::path pull_model(const std::string&, bool, const Monitor&, const Notice&) { throw no_hub(); }
void pull_drafter(const std::string&, std::string_view, const Monitor&) { throw no_hub(); }
fs::path fetch_adapter_files(const std::string&, const FileChoice&, bool, const Monitor&) {
  throw no_hub();
}
std::vector<hub::CachedModel> downloaded_models() { throw no_hub(); }
StorageSurvey survey_storage() { throw no_hub(); }
int64_t remove_model(const std::string&) { throw no_hub(); }
int64_t remove_stored(const std::string&) { throw no_hub(); }
int64_t remove_orphans() { throw no_hub(); }
int64_t drop_checkpoint(const ModelRequest&, const Monitor&) { throw no_hub(); }

}  // namespace minnow::engine
