#include "load/mnn_bundle/bundle_source.h"

#include <functional>
#include <future>

#include "formats/mnn/model_file.h"
#include "load/mnn_bundle/bundle_vision.h"
#include "load/mnn_bundle/decoder_import.h"
#include "load/mnn_bundle/embeddings.h"
#include "load/mnn_bundle/head_files.h"
#include "load/mnn_bundle/run_keys.h"
#include "load/mnn_bundle/template_source.h"
#include "load/repairs.h"

namespace minnow::load {
namespace {

llm::Architecture add_decoder(const Bundle& bundle, const llm::Settings& settings,
                              llm::ModelParts& parts) {
  const mnn::ModelFile file(bundle.graph_file(), bundle.weight_file());
  parts.decoder = import_decoder(bundle, file);
  try {
    const llm::Architecture architecture = llm::describe(parts.decoder);
    const Provenance provenance{.is_export = !file.is_written_by_minnow(),
                                .ties_embeddings = ties_embeddings(bundle)};
    restore_lost_facts(parts, architecture, provenance, settings);
    return architecture;
  } catch (const Error& error) {
    throw error.within(file.path().string());
  }
}

// A tower that cannot be used does not get in the way of text.
void add_vision(const Bundle& bundle, int64_t width, const llm::Settings& settings,
                const std::shared_ptr<Backend>& backend, llm::ModelParts& parts) {
  if (!bundle.flag("is_visual").value_or(false)) return;
  const VisionHost host{.width = width,
                        .decoder_scale = llm::embedding_scale(parts.decoder),
                        .budget = settings.image_pixels,
                        .tokenizer = parts.tokenizer};
  try {
    parts.vision = open_bundle_vision(bundle, host,
                                      {.backend = backend,
                                       .fuse = settings.fuse,
                                       .load = llm::load_options_of(settings),
                                       .files = parts.files});
  } catch (const Error& error) {
    parts.tower_fault = error.what();
  }
}

}  // namespace

llm::ModelFiles BundleSource::files() const {
  return {.folder = bundle_.folder(),
          .graph = bundle_.graph_file(),
          .weights = bundle_.weight_file(),
          .tokenizer = bundle_.tokenizer_file()};
}

std::vector<std::filesystem::path> BundleSource::config_files() const {
  return {bundle_.entry_file(), bundle_.file("llm_config", "llm_config.json"),
          bundle_.file("context_file", "context.json")};
}

std::vector<std::string> BundleSource::ignored_keys() const { return bundle_.ignored_keys(); }

llm::StoredSettings BundleSource::read_settings(const Monitor& monitor) const {
  return read_run_keys(bundle_, monitor);
}

text::Tokenizer BundleSource::read_tokenizer() const {
  return text::Tokenizer::load(bundle_.tokenizer_file(), tokenizer_hints(bundle_));
}

llm::ChatFormat BundleSource::read_chat_format(const text::Tokenizer& tokenizer) const {
  return load_chat_format(bundle_, tokenizer);
}

llm::ModelParts BundleSource::read_parts(const llm::Settings& settings,
                                         const std::shared_ptr<Backend>& backend,
                                         const Monitor& /*monitor*/) const {
  llm::ModelParts parts;
  parts.paths = files();
  parts.model_type = bundle_.text("model_type").value_or("");
  parts.trained_length = bundle_.integer("max_position_embeddings");
  parts.layer_embedding_scale = static_cast<float>(bundle_.number("ple_embed_scale").value_or(1));
  parts.tokenizer = std::async(&BundleSource::read_tokenizer, *this);
  parts.read_chat_format = std::bind_front(load_chat_format, bundle_);
  parts.read_head = std::bind_front(open_head, bundle_);
  // The tower is opened for the first picture, and must then be the one that came with the decoder.
  std::filesystem::path tower = bundle_.file("visual_model", "visual.mnn");
  parts.files->note(tower);
  parts.files->note(tower += ".weight");
  parts.files->use([&] {
    const llm::Architecture architecture = add_decoder(bundle_, settings, parts);
    parts.embeddings = open_embeddings(bundle_, parts.decoder, architecture);
    parts.layer_embeddings = open_layer_embeddings(bundle_, parts.decoder);
    add_vision(bundle_, architecture.width, settings, backend, parts);
  });
  return parts;
}

std::shared_ptr<const Source> open_bundle(const std::filesystem::path& path,
                                          const Monitor& monitor) {
  return std::make_shared<BundleSource>(Bundle::open(path, monitor));
}

}  // namespace minnow::load
