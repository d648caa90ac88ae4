#include "api/models.h"

#include <system_error>

#include "api/backends.h"
#include "base/json.h"

namespace minnow::api {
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

}  // namespace

fs::path locate(const ModelRequest& request, const Monitor& monitor) {
  std::error_code error;
  if (fs::exists(request.model, error)) return request.model;
  (void)monitor;
  throw Error(ErrorCode::kNotFound,
              "{}: {}; a model is a folder, its config.json, or a hub name such as owner/name",
              request.model, error ? error.message() : "no such file or folder");
}

OpenedModel open_model(const ModelRequest& request, const Monitor& monitor) {
  // What can be refused at once comes before a download.
  validate(request.flags);
  if (request.flags.backend) (void)make_backend(*request.flags.backend, 1);

  llm::Bundle bundle = llm::Bundle::open(locate(request, monitor), monitor);
  llm::Settings settings = llm::resolve_settings(bundle, request.flags, {}, monitor);
  auto backend = make_backend_or_cpu(settings.backend, settings.threads, monitor);
  record_backend(*backend, settings);
  return {std::move(bundle), std::move(settings), std::move(backend)};
}

std::shared_ptr<const llm::Model> load_model(const ModelRequest& request, const Monitor& monitor) {
  OpenedModel opened = open_model(request, monitor);
  return llm::Model::load(opened.bundle, std::move(opened.settings), opened.backend, monitor);
}

text::Tokenizer load_tokenizer(const ModelRequest& request, const Monitor& monitor) {
  return llm::load_tokenizer(llm::Bundle::open(locate(request, monitor), monitor));
}

void validate(const llm::Overrides& flags) {
  (void)llm::resolve_settings(llm::Bundle({}, Json::object()), flags);
}

}  // namespace minnow::api
