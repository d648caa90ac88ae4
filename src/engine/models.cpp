#include "engine/models.h"

#include <system_error>

#include "base/files.h"
#include "convert/conversion_home.h"
#include "convert/convert.h"
#include "convert/standalone.h"
#include "convert/tensor_cache.h"
#include "embed/encoder.h"
#include "engine/backends.h"
#include "engine/downloads.h"
#include "engine/footprint.h"
#include "engine/model_names.h"
#include "engine/model_paths.h"
#include "engine/prompt_cache_places.h"
#include "engine/rendering.h"
#include "load/checkpoint/checkpoint.h"
#include "load/encoder/encoder_source.h"
#include "load/gguf/gguf_source.h"
#include "tune/profile.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

/// Makes the settings tell what is really in use.
void record_backend(const Backend& backend, llm::Settings& settings) {
  if (settings.backend == backend.name()) return;
  settings.backend = backend.name();
  for (llm::Setting& setting : settings.report) {
    if (setting.name == "backend") setting = {setting.name, settings.backend};
  }
}

// Users of earlier versions may have deleted a checkpoint once it had been converted.
std::optional<fs::path> remains_of(const std::string& model, ModelUse use, const Monitor& monitor) {
  std::error_code ignored;
  if ((use != ModelUse::kChat && use != ModelUse::kAny) || fs::exists(model, ignored)) {
    return std::nullopt;
  }
  std::optional<fs::path> bundle = convert::earlier_bundle(model);
  if (bundle && use == ModelUse::kChat) {
    monitor.warn(fmt::format("{} is gone, so its conversion runs: {}", model, bundle->string()));
  }
  return bundle;
}

void refuse_unknown_word(const std::string& model) {
  if (model.find_first_of("/\\") != std::string::npos || is_present(model)) return;
  throw Error(ErrorCode::kNotFound,
              "\"{}\": no such file or folder, and no cached or listed model has that name; give a "
              "path, or a hub name such as owner/name; {}",
              model, advice_on_name(model));
}

bool is_unconverted(const fs::path& source) {
  return load::is_checkpoint(source) && !convert::is_standalone(source) &&
         !convert::was_converted(source);
}

fs::path find_or_fetch(const ModelRequest& request, ModelUse use, const Monitor& monitor) {
  if (auto bundle = remains_of(request.model, use, monitor)) return *bundle;
  if (names_download(request.model)) {
    refuse_mistyped_path(request.model);
    return fetch_model(request.model, use, request.offline, monitor, request.on_notice);
  }
  refuse_unknown_word(request.model);
  std::error_code error;
  if (!fs::exists(request.model, error)) {
    throw Error(
        ErrorCode::kNotFound,
        "\"{}\": {}; a model is a folder, its config.json, a GGUF file, or a hub name such as "
        "owner/name",
        request.model, error ? error.message() : "no such file or folder");
  }
  if (load::is_gguf(request.model)) return load::gguf_file_at(request.model);
  refuse_other_formats(request.model);
  return request.model;
}

void refuse_gguf(const fs::path& path, ModelUse use) {
  if (!load::is_gguf(path)) return;
  throw Error(ErrorCode::kUnsupported, "{}: this is a GGUF file, {}", path.string(),
              use == ModelUse::kConversion
                  ? "which runs as it is; to make a bundle, convert the model's checkpoint"
                  : "and Minnow reads only text models from those");
}

/// Empty unless there is one that applies. What was measured on one back end is no guide to
/// another.
tune::Profile profile_for(const ModelRequest& request, const llm::ModelFiles& files,
                          const Monitor& monitor) {
  if (!request.use_profile) return {};
  tune::Profile profile = tune::load_profile(files, monitor).value_or(tune::Profile{});
  const bool applies = !request.flags.backend || request.flags.backend == profile.choices.backend;
  return applies ? profile : tune::Profile{};
}

}  // namespace

Error picture_model_error(std::string_view name) {
  return {ErrorCode::kInvalidArgument, "{} is an image model, which `minnow image` runs", name};
}

fs::path locate(const ModelRequest& request, const Monitor& monitor, ModelUse use) {
  fs::path source = find_or_fetch(request, use, monitor);
  if (use == ModelUse::kChat && is_picture_model(source)) throw picture_model_error(request.model);
  if (use == ModelUse::kConversion || use == ModelUse::kPictures) refuse_gguf(source, use);
  if (use == ModelUse::kChat && load::is_checkpoint(source)) {
    if (const auto task = load::encoder_task(source))
      throw embed::other_task_error(request.model, *task);
  }
  return source;
}

bool awaits_conversion(const ModelRequest& request, const Monitor& monitor) {
  validate_before_download(request.flags);
  return is_unconverted(locate(request, monitor, ModelUse::kChat));
}

llm::ModelFacts OpenedModel::inspect() const {
  return load::inspect_model(*source, settings, backend);
}

std::shared_ptr<const llm::Model> OpenedModel::load(const Monitor& monitor) const {
  return load::load_model(*source, settings, backend, monitor);
}

std::shared_ptr<FileWatch> OpenedModel::watch_unmapped_files() const {
  auto watch = std::make_shared<FileWatch>();
  // A bundle that an earlier version made of a checkpoint knows nothing of that.
  if (!checkpoint.empty() && checkpoint != files().folder) {
    for (const fs::path& file : load::checkpoint_files(checkpoint)) watch->note(file);
  }
  for (const fs::path& file : source->config_files()) watch->note(file);
  watch->note(files().tokenizer);
  return watch;
}

OpenedModel open_model(const ModelRequest& request, const Monitor& monitor) {
  validate_before_download(request.flags);
  const fs::path source = locate(request, monitor, ModelUse::kChat);
  const bool is_checkpoint = load::is_checkpoint(source);
  if (request.on_notice && is_unconverted(source)) {
    convert::check_architecture(load::checkpoint_folder(source));
    request.on_notice(conversion_notice(request.model, source));
  }
  auto stored = is_checkpoint
                    ? convert::open_quantised(source, request.flags.threads.value_or(0), monitor)
                    : load::open_source(source, monitor);
  const tune::Profile profile = profile_for(request, stored->files(), monitor);
  llm::Settings settings = llm::resolve_settings(stored->read_settings(monitor), request.flags,
                                                 profile.choices.overrides());
  if (names_download(request.model)) settings.cache_dir = packed_folder_of(source);
  if (!settings.prompt_cache.empty()) note_prompt_cache(settings.prompt_cache);
  auto backend = request.flags.backend
                     ? make_backend(settings.backend, settings.threads, settings.decode_threads)
                     : make_backend_or_cpu(settings.backend, settings.threads, monitor,
                                           settings.decode_threads);
  record_backend(*backend, settings);
  return {std::move(stored), std::move(settings), std::move(backend), profile.file,
          is_checkpoint ? load::checkpoint_folder(source) : fs::path()};
}

std::shared_ptr<const llm::Model> load_model(const ModelRequest& request, const Monitor& monitor) {
  return open_model(request, monitor).load(monitor);
}

std::shared_ptr<const llm::Model> load_as_stored(const ModelRequest& request,
                                                 const Monitor& monitor) {
  fs::path source = locate(request, monitor, ModelUse::kChat);
  if (convert::is_standalone(source)) source = locate(request, monitor, ModelUse::kConversion);
  if (!load::is_checkpoint(source) || convert::is_standalone(source)) {
    return load_model(request, monitor);
  }
  llm::Overrides flags = request.flags;
  flags.precision = "high";
  flags.kv = "f32";
  auto backend = make_backend(flags.backend.value_or("cpu"), flags.threads.value_or(0));
  const auto stored = load::open_source(source, monitor);
  llm::Settings settings = llm::resolve_settings(stored->read_settings(monitor), flags);
  settings.stream_weights = true;
  return load::load_model(*stored, std::move(settings), std::move(backend), monitor);
}

text::Tokenizer load_tokenizer(const ModelRequest& request, const Monitor& monitor) {
  return load::open_source(locate(request, monitor, ModelUse::kChat), monitor)->read_tokenizer();
}

void validate(const llm::Overrides& flags) { (void)llm::resolve_settings({}, flags); }

void validate_before_download(const llm::Overrides& flags) {
  validate(flags);
  if (flags.backend) (void)make_backend(*flags.backend, 1);
}

}  // namespace minnow::engine
