#include "engine/downloads.h"

#include <system_error>

#include "base/environment.h"
#include "base/hash.h"
#include "base/os/file.h"
#include "convert/convert.h"
#include "diffusion/picture_encoder.h"
#include "embed/encoder.h"
#include "load/encoder/encoder_source.h"

namespace minnow::engine {

namespace fs = std::filesystem;

bool names_download(const std::string& model) {
  std::error_code ignored;
  return !fs::exists(model, ignored) && is_hub_name(model);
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

#ifdef MINNOW_HAS_HUB

namespace {

hub::Settings hub_settings(bool offline = false) {
  hub::Settings settings = hub::Settings::from_environment();
  settings.offline = settings.offline || offline;
  return settings;
}

std::string missing_size(const hub::Plan& plan) {
  const auto bytes = static_cast<double>(plan.missing_bytes);
  return bytes < 1e9 ? fmt::format("{:.1f} MB", bytes / 1e6)
                     : fmt::format("{:.1f} GB", bytes / 1e9);
}

void vet_plan(const hub::Plan& plan, ModelUse use, const Monitor& monitor) {
  const bool draws = plan.has("dit.mnn") || plan.has("model_index.json");
  const bool for_text =
      use == ModelUse::kChat || use == ModelUse::kEmbedding || use == ModelUse::kReranking;
  if (for_text && draws) throw picture_model_error(plan.name);
  if (use == ModelUse::kPictures && !draws) {
    throw Error(ErrorCode::kUnsupported, "{} is not an image model: it has no dit.mnn", plan.name);
  }
  if (use == ModelUse::kConversion && plan.is_bundle()) {
    throw Error(ErrorCode::kInvalidArgument, "{}: this is a bundle already, not a checkpoint",
                plan.name);
  }
  if (!draws || plan.missing_bytes == 0) return;
  monitor.warn(fmt::format(
      "downloading {} of {}. Qwen-Image 2.1, the image model that Minnow runs, is under the Qwen "
      "Research License: it is for research only, and not for commercial use",
      missing_size(plan), plan.name));
}

// The folder has only its JSON files so far.
void vet_architecture(const fs::path& folder, ModelUse use) {
  std::optional<embed::Task> task = load::checkpoint_task(folder);
  if (task && (use == ModelUse::kChat || use == ModelUse::kConversion)) {
    throw embed::other_task_error("it", *task);
  }
  if (use == ModelUse::kEmbedding) task = embed::Task::kEmbed;
  if (use == ModelUse::kReranking) task = embed::Task::kRerank;
  task ? load::check_encoder_checkpoint(folder, *task) : convert::check_architecture(folder);
}

// Every download is made with these. `monitor` must outlive them.
hub::Settings download_settings(const std::string& name, ModelUse use, bool offline,
                                const Monitor& monitor) {
  hub::Settings settings = hub_settings(offline);
  const auto mirror = environment("QWEN_IMAGE_MNN_ENDPOINT");
  if (mirror && (use == ModelUse::kPictures || is_published_picture_model(name))) {
    settings.endpoint = *mirror;
    settings.token.clear();  // It was not given for that host.
  }
  settings.vet_plan = [use, &monitor](const hub::Plan& plan) { vet_plan(plan, use, monitor); };
  return settings;
}

}  // namespace

bool is_hub_name(const std::string& text) { return hub::is_model_name(text); }

bool is_offline(bool asked) { return hub_settings(asked).offline; }

std::optional<fs::path> find_download(const std::string& name, std::string_view prefix) {
  hub::Settings settings = hub_settings();
  settings.only_prefix = prefix;
  return settings.cache.empty() ? std::nullopt : hub::find_cached(name, settings);
}

fs::path fetch_model(const std::string& name, ModelUse use, bool offline, const Monitor& monitor) {
  hub::Settings settings = download_settings(name, use, offline, monitor);
  settings.vet_checkpoint = [&](const fs::path& folder) {
    // One part of a pipeline shows what it is only in its config.json.
    if (use == ModelUse::kChat && convert::is_image_checkpoint(folder)) {
      throw picture_model_error("it");
    }
    vet_architecture(folder, use);
  };
  return hub::fetch(name, settings, monitor);
}

fs::path pull_model(const std::string& name, bool offline, const Monitor& monitor) {
  hub::Settings settings = download_settings(name, ModelUse::kAny, offline, monitor);
  // Other programs share the cache, so a model that Minnow cannot run may still be wanted.
  settings.vet_checkpoint = [&](const fs::path& folder) {
    try {
      vet_architecture(folder, ModelUse::kAny);
    } catch (const Error& error) {
      monitor.warn(fmt::format("Minnow will not be able to run {}: {}", name, error.what()));
    }
  };
  if (settings.offline) return hub::fetch(name, settings, monitor);
  return hub::download(hub::plan_download(name, settings, monitor), settings, monitor);
}

void complete_picture_model(const std::string& name, const fs::path& folder, bool offline,
                            const Monitor& monitor) {
  std::error_code ignored;
  if (fs::exists(folder / diffusion::kPictureEncoderFile, ignored) || is_offline(offline)) return;
  // A snapshot's folder is named by its commit, which the file must come from too.
  const std::string pinned =
      fmt::format("{}@{}", name.substr(0, name.find('@')), folder.filename().string());
  hub::Settings settings = download_settings(name, ModelUse::kPictures, offline, monitor);
  if (!hub::plan_download(pinned, settings, monitor).has(diffusion::kPictureEncoderFile)) return;
  settings.only_prefix = diffusion::kPictureEncoderFile;
  hub::download(hub::plan_download(pinned, settings, monitor), settings, monitor);
}

void pull_drafter(const std::string& name, std::string_view prefix, const Monitor& monitor) {
  hub::Settings settings = hub_settings();
  settings.patient = false;
  settings.only_prefix = prefix;
  settings.vet_checkpoint = convert::check_architecture;
  const hub::Plan plan = hub::plan_download(name, settings, monitor);
  if (plan.missing_bytes > 0) {
    monitor.warn(fmt::format(
        "downloading {} of {}, which drafts for this model and makes its replies faster; --draft "
        "off does without it",
        missing_size(plan), name));
  }
  hub::download(plan, settings, monitor);
}

fs::path fetch_adapter_files(const std::string& name, const FileChoice& choose, bool offline,
                             const Monitor& monitor) {
  hub::Settings settings = download_settings(name, ModelUse::kPictures, offline, monitor);
  settings.choose_files = choose;
  settings.vet_plan = [&](const hub::Plan& plan) {
    if (plan.missing_bytes == 0) return;
    monitor.warn(fmt::format("downloading {} of the adapter {}; it is under its model's licence",
                             missing_size(plan), name));
  };
  try {
    if (auto folder = hub::find_cached(name, settings)) return *folder;
  } catch (const Error&) {
    if (settings.offline) throw;  // Otherwise a later commit may have the file.
  }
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
    os::remove_all(packed_folder_of(model.folder), ignored);
  }
  return bytes;
}

#else

namespace {

Error no_hub() { return {ErrorCode::kUnsupported, "this build of Minnow cannot download models"}; }

}  // namespace

bool is_hub_name(const std::string&) { return false; }
bool is_offline(bool) { return true; }
std::optional<fs::path> find_download(const std::string&, std::string_view) { return std::nullopt; }
fs::path fetch_model(const std::string&, ModelUse, bool, const Monitor&) { throw no_hub(); }
fs::path pull_model(const std::string&, bool, const Monitor&) { throw no_hub(); }
void complete_picture_model(const std::string&, const fs::path&, bool, const Monitor&) {}
void pull_drafter(const std::string&, std::string_view, const Monitor&) { throw no_hub(); }
fs::path fetch_adapter_files(const std::string&, const FileChoice&, bool, const Monitor&) {
  throw no_hub();
}
std::vector<hub::CachedModel> downloaded_models() { throw no_hub(); }
int64_t remove_model(const std::string&) { throw no_hub(); }

#endif

}  // namespace minnow::engine
