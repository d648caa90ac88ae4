#include "load/source.h"

#include <algorithm>
#include <array>

#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/checkpoint_source.h"
#include "load/gguf/gguf_source.h"
#include "load/mnn_bundle/bundle_source.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

struct Format {
  bool (*matches)(const fs::path&);
  std::shared_ptr<const Source> (*open)(const fs::path&, const Monitor&);
};

// The first match counts. Whatever is left is taken for a bundle, whose refusal says what is
// missing.
constexpr std::array kFormats{
    Format{is_checkpoint, open_checkpoint},
    Format{is_gguf, open_gguf},
    Format{[](const fs::path&) { return true; }, open_bundle},
};

}  // namespace

std::shared_ptr<const Source> open_source(const fs::path& path, const Monitor& monitor) {
  const auto matches = [&](const Format& format) { return format.matches(path); };
  return std::ranges::find_if(kFormats, matches)->open(path, monitor);
}

std::shared_ptr<const llm::Model> load_model(const Source& source, llm::Settings settings,
                                             std::shared_ptr<Backend> backend,
                                             const Monitor& monitor) {
  llm::ModelParts parts = source.read_parts(settings, backend, monitor);
  parts.config_files = source.config_files();
  if (parts.paths.weights != parts.paths.folder) {
    // A checkpoint's own weights are large, and those that were made from them stand for them.
    std::erase_if(parts.config_files,
                  [](const auto& file) { return file.extension() == ".safetensors"; });
  }
  return llm::Model::assemble(std::move(parts), std::move(settings), std::move(backend), monitor);
}

llm::ModelFacts inspect_model(const Source& source, const llm::Settings& settings,
                              const std::shared_ptr<Backend>& backend) {
  return llm::inspect(source.read_parts(settings, backend, {}), settings, *backend);
}

}  // namespace minnow::load
