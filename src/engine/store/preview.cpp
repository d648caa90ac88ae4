#include "engine/store/preview.h"

#include <random>
#include <system_error>

#include "base/ascii.h"
#include "base/files.h"
#include "engine/downloads.h"
#include "engine/model_paths.h"
#include "engine/store/plans.h"
#include "engine/store/shelves.h"
#include "hub/names.h"
#include "hub/selection.h"
#include "load/checkpoint/config.h"
#include "load/checkpoint/rotary.h"
#include "load/encoder/encoder_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxSettingsBytes = 4 << 20;

/// A new private folder, which goes when this does.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::random_device random;
    std::error_code ignored;
    path_ =
        fs::temp_directory_path(ignored) / fmt::format("minnow-{:08x}{:08x}", random(), random());
    make_folders(path_, FileAccess::kOwnerOnly);
  }
  ~ScratchFolder() {
    std::error_code ignored;
    os::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// Returns the folder, inside `cache`, that they are fetched to.
fs::path fetch_settings(const hub::Plan& plan, hub::Settings settings, const fs::path& cache,
                        const Preview& preview, const Monitor& monitor) {
  settings.cache = cache;
  settings.choose_files = [&](std::vector<std::string> paths) {
    std::erase_if(paths, [&](const std::string& path) {
      const auto file = preview.files.find(path);
      return file == preview.files.end() || file->second > kMaxSettingsBytes ||
             !is_among(fs::path(path).filename().string(),
                       " config.json llm_config.json model_index.json modules.json "
                       "config_sentence_transformers.json sentence_bert_config.json ");
    });
    return paths;
  };
  return hub::download(plan, settings, monitor);
}

std::optional<int64_t> size_in(const load::Config& config, std::string_view key) {
  return config.has(key) ? std::optional(config.size(key)) : std::nullopt;
}

void describe_bundle(const fs::path& folder, Preview& preview) {
  const load::Config config = load::Config::read_if_present(folder / "llm_config.json");
  preview.model_type = config.text("model_type", "");
  preview.layers = size_in(config, "layer_nums");
  preview.width = size_in(config, "hidden_size");
  preview.sees_images = config.flag("is_visual", false);
}

void describe_checkpoint(const fs::path& folder, Preview& preview) {
  if (const auto task = load::checkpoint_task(folder)) {
    preview.kind = *task == embed::Task::kEmbed ? "embedding" : "reranker";
  }
  preview.footprint =
      checkpoint_footprint(folder, preview.footprint.files, preview.footprint.missing);
  const load::Config whole = load::Config::read_if_present(folder / "config.json");
  const load::Config config = whole.has("text_config") ? whole.section("text_config") : whole;
  preview.model_type = whole.text("model_type", "");
  preview.sees_images = whole.has("vision_config");
  preview.layers = size_in(config, "num_hidden_layers");
  preview.width = size_in(config, "hidden_size");
  preview.vocabulary = size_in(config, "vocab_size");
  vet_architecture(folder, ModelUse::kAny);
  preview.trained_length = load::trained_length(config);
}

void read_settings(const hub::Plan& plan, const Shelved& model, Preview& preview,
                   const Monitor& monitor) {
  const ScratchFolder scratch;
  const fs::path folder = fetch_settings(plan, model.settings, scratch.path(), preview, monitor);
  try {
    plan.is_bundle() ? describe_bundle(folder, preview) : describe_checkpoint(folder, preview);
  } catch (const Error& error) {
    preview.refusal = error.what();
    if (preview.refusal.starts_with(folder.string())) {
      preview.refusal.replace(0, folder.string().size(), model.full_name);
    }
  }
}

Preview preview_of(const hub::Plan& plan, const Shelved& model, const Monitor& monitor) {
  const ModelForm form = form_of(plan);
  Preview preview{.name = fmt::format("{}{}", hub::name_prefix(model.settings.service), plan.name),
                  .commit = plan.commit,
                  .kind = draws_pictures(plan) ? "image" : "chat",
                  .footprint = estimate_footprint(form, plan.total_bytes, plan.missing_bytes)};
  for (const hub::RemoteFile& file : hub::files_to_fetch(plan, model.settings)) {
    preview.files[file.path] = file.size;
  }
  // A GGUF file has no settings beside it.
  if (hub::parse_name(plan.name).quant.empty()) read_settings(plan, model, preview, monitor);
  preview.shortfall = shortfall(preview.footprint, model.settings.cache);
  return preview;
}

}  // namespace

std::optional<Preview> preview_download(const ModelRequest& request, const Monitor& monitor) {
  if (!names_download(request.model) || is_offline(request.offline) ||
      find_download(request.model)) {
    return std::nullopt;
  }
  refuse_mistyped_path(request.model);
  const Shelved model = for_download(request.model, ModelUse::kAny, /*offline=*/false);
  // Another program's snapshot may be whole without the listing that would show it.
  if (hub::has_unlisted(model.name, model.settings)) return std::nullopt;
  const hub::Plan plan = hub::plan_download(model.name, model.settings, monitor);
  if (plan.missing_bytes == 0) return std::nullopt;
  return preview_of(plan, model, monitor);
}

}  // namespace minnow::engine
