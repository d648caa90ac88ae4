// The downloads of engine/downloads.h.

#include <system_error>

#include "convert/convert.h"
#include "diffusion/picture_encoder.h"
#include "engine/downloads.h"
#include "engine/model_names.h"
#include "engine/store/plans.h"
#include "engine/store/shelves.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

/// The name of just the commit whose snapshot is `folder`. ModelScope cannot be asked for one.
std::string pinned_name(const Shelved& model, const fs::path& folder) {
  if (model.settings.service == hub::Service::kModelScope) return model.name;
  return fmt::format("{}@{}", repository_of(model.name), folder.filename().string());
}

bool needs_original_weights(ModelUse use) {
  return use == ModelUse::kConversion || use == ModelUse::kEmbedding || use == ModelUse::kReranking;
}

}  // namespace

bool is_hub_name(const std::string& text) {
  constexpr std::string_view kPrefix = hub::name_prefix(hub::Service::kModelScope);
  return hub::is_model_name(text.starts_with(kPrefix) ? text.substr(kPrefix.size()) : text);
}

bool is_offline(bool asked) { return asked || hub::Settings::from_environment().offline; }

std::optional<fs::path> find_download(const std::string& name, std::string_view prefix) {
  Shelved model(name);
  if (auto folder = prefix.empty() ? model.find_conversion() : std::nullopt) return folder;
  model.settings.only_prefix = prefix;
  return model.settings.cache.empty() ? std::nullopt : hub::find_cached(model.name, model.settings);
}

fs::path fetch_model(const std::string& name, ModelUse use, bool offline, const Monitor& monitor,
                     const Notice& on_notice) {
  Shelved model = for_download(name, use, offline);
  vet_downloads(model, use, /*wanted_anyway=*/false, on_notice, monitor);
  const std::optional<fs::path> conversion = model.find_conversion();
  if (!conversion) return hub::fetch(model.name, model.settings, monitor);
  if (!needs_original_weights(use)) return *conversion;
  const std::string pinned = pinned_name(model, *conversion);
  if (model.settings.offline && !hub::find_cached(pinned, model.settings)) {
    throw Error(ErrorCode::kNotFound,
                "{}: this needs its checkpoint, which was let go once it was converted; connect, "
                "drop --offline and unset HF_HUB_OFFLINE, to download it again",
                name);
  }
  return hub::fetch(pinned, model.settings, monitor);
}

fs::path pull_model(const std::string& name, bool offline, const Monitor& monitor,
                    const Notice& on_notice) {
  Shelved model = for_download(name, ModelUse::kAny, offline);
  vet_downloads(model, ModelUse::kAny, /*wanted_anyway=*/true, on_notice, monitor);
  const std::optional<fs::path> conversion = model.find_conversion();
  if (model.settings.offline) {
    return conversion ? *conversion : hub::fetch(model.name, model.settings, monitor);
  }
  const hub::Plan plan = hub::plan_download(model.name, model.settings, monitor);
  if (conversion && conversion->filename() == plan.commit) return *conversion;
  return hub::download(plan, model.settings, monitor);
}

void complete_picture_model(const std::string& name, const fs::path& folder, bool offline,
                            const Monitor& monitor) {
  std::error_code ignored;
  if (fs::exists(folder / diffusion::kPictureEncoderFile, ignored) || is_offline(offline)) return;
  Shelved model = for_download(name, ModelUse::kPictures, offline);
  vet_downloads(model, ModelUse::kPictures, /*wanted_anyway=*/false, {}, monitor);
  // A snapshot's folder is named by its commit, which the file must come from too.
  const std::string pinned = pinned_name(model, folder);
  const hub::Plan whole = hub::plan_download(pinned, model.settings, monitor);
  if (folder.filename() != whole.commit || !whole.has(diffusion::kPictureEncoderFile)) return;
  model.settings.only_prefix = diffusion::kPictureEncoderFile;
  hub::download(hub::plan_download(pinned, model.settings, monitor), model.settings, monitor);
}

void pull_drafter(const std::string& name, std::string_view prefix, const Monitor& monitor) {
  Shelved model = for_download(name, ModelUse::kChat, /*offline=*/false);
  model.settings.patient = false;
  model.settings.only_prefix = prefix;
  model.settings.vet_checkpoint = convert::check_architecture;
  const hub::Plan plan = hub::plan_download(model.name, model.settings, monitor);
  const std::optional<fs::path> conversion = model.find_conversion();
  if (conversion && conversion->filename() == plan.commit) return;
  if (plan.missing_bytes > 0) {
    monitor.warn(fmt::format(
        "downloading {} of {}, which drafts for this model and makes its replies faster; --draft "
        "off does without it",
        rough_size(plan.missing_bytes), name));
  }
  hub::download(plan, model.settings, monitor);
}

fs::path fetch_adapter_files(const std::string& name, const FileChoice& choose, bool offline,
                             const Monitor& monitor) {
  Shelved adapter = for_download(name, ModelUse::kPictures, offline);
  hub::Settings& settings = adapter.settings;
  settings.choose_files = choose;
  settings.vet_plan = [&](const hub::Plan& plan) {
    if (plan.missing_bytes == 0) return;
    monitor.warn(fmt::format("downloading {} of the adapter {}; it is under its model's licence",
                             rough_size(plan.missing_bytes), name));
  };
  try {
    if (auto folder = hub::find_cached(adapter.name, settings)) return *folder;
  } catch (const Error&) {
    if (settings.offline) throw;  // Otherwise a later commit may have the file.
  }
  return hub::download(hub::plan_download(adapter.name, settings, monitor), settings, monitor);
}

std::vector<hub::CachedModel> downloaded_models() {
  std::vector<hub::CachedModel> models;
  for (Download& download : list_downloads()) {
    if (!download.is_adapter) models.push_back(std::move(download.model));
  }
  return models;
}

}  // namespace minnow::engine
