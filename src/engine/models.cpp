#include "engine/models.h"

#include <algorithm>
#include <system_error>

#include "base/json.h"
#include "convert/checkpoint.h"
#include "convert/convert.h"
#include "convert/evaluate.h"
#include "engine/backends.h"
#include "engine/downloads.h"
#include "engine/model_paths.h"
#include "engine/rendering.h"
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

// A mistyped path such as models/qwen has the form of a name too, and a stranger may own that name.
void refuse_mistyped_path(const std::string& model) {
  const fs::path parent = fs::path(model).parent_path();
  std::error_code ignored;
  if (model.find('@') != std::string::npos || !fs::is_directory(parent, ignored) ||
      find_download(model)) {
    return;
  }
  throw Error(ErrorCode::kNotFound,
              "\"{0}\": no such file or folder in {1}/; if you mean the hub's model of that name, "
              "write {0}@main, or run `minnow pull {0}` first",
              model, parent.string());
}

fs::path find_or_fetch(const ModelRequest& request, ModelUse use, const Monitor& monitor) {
  if (names_download(request.model)) {
    refuse_mistyped_path(request.model);
    return fetch_model(request.model, use, request.offline, monitor);
  }
  std::error_code error;
  if (!fs::exists(request.model, error)) {
    throw Error(
        ErrorCode::kNotFound,
        "\"{}\": {}; a model is a folder, its config.json, or a hub name such as owner/name",
        request.model, error ? error.message() : "no such file or folder");
  }
  refuse_other_formats(request.model);
  return request.model;
}

fs::path as_bundle(const fs::path& source, const llm::Overrides& flags, const Monitor& monitor) {
  if (!convert::is_checkpoint(source)) return source;
  return convert::converted_bundle(source, {.head = convert::Head::kIfPresent,
                                            .threads = flags.threads.value_or(0),
                                            .monitor = monitor});
}

/// Empty unless there is one that applies. What was measured on one back end is no guide to
/// another.
tune::Profile profile_for(const ModelRequest& request, const llm::Bundle& bundle,
                          const Monitor& monitor) {
  if (!request.use_profile) return {};
  tune::Profile profile = tune::load_profile(bundle, monitor).value_or(tune::Profile{});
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
  return source;
}

OpenedModel open_model(const ModelRequest& request, const Monitor& monitor) {
  // What can be refused at once comes before a download.
  validate(request.flags);
  if (request.flags.backend) (void)make_backend(*request.flags.backend, 1);

  const fs::path source = locate(request, monitor, ModelUse::kChat);
  llm::Bundle bundle = llm::Bundle::open(as_bundle(source, request.flags, monitor), monitor);
  const tune::Profile profile = profile_for(request, bundle, monitor);
  llm::Settings settings =
      llm::resolve_settings(bundle, request.flags, profile.choices.overrides(), monitor);
  const int decode_threads = request.flags.threads ? 0 : profile.choices.decode_threads.value_or(0);
  if (decode_threads != 0) {
    const auto threads = std::ranges::find(settings.report, "threads", &llm::Setting::name);
    settings.report.insert(
        threads + 1, {"decode_threads", std::to_string(decode_threads), llm::Origin::kProfile});
  }
  if (names_download(request.model)) settings.cache_dir = packed_folder_of(source);
  auto backend =
      request.flags.backend
          ? make_backend(settings.backend, settings.threads, decode_threads)
          : make_backend_or_cpu(settings.backend, settings.threads, monitor, decode_threads);
  record_backend(*backend, settings);
  return {std::move(bundle), std::move(settings), std::move(backend), profile.file};
}

std::shared_ptr<const llm::Model> load_model(const ModelRequest& request, const Monitor& monitor) {
  OpenedModel opened = open_model(request, monitor);
  return llm::Model::load(opened.bundle, std::move(opened.settings), opened.backend, monitor);
}

std::shared_ptr<const llm::Model> load_as_stored(const ModelRequest& request,
                                                 const Monitor& monitor) {
  const fs::path source = locate(request, monitor, ModelUse::kChat);
  if (!convert::is_checkpoint(source)) return load_model(request, monitor);
  const llm::Overrides& flags = request.flags;
  return convert::load_unquantised(
      source, flags, make_backend(flags.backend.value_or("cpu"), flags.threads.value_or(0)),
      monitor);
}

text::Tokenizer load_tokenizer(const ModelRequest& request, const Monitor& monitor) {
  const fs::path source = locate(request, monitor, ModelUse::kChat);
  if (convert::is_checkpoint(source)) return convert::Checkpoint(source).load_tokenizer();
  return llm::load_tokenizer(llm::Bundle::open(source, monitor));
}

void validate(const llm::Overrides& flags) {
  (void)llm::resolve_settings(llm::Bundle({}, Json::object()), flags);
}

}  // namespace minnow::engine
