#include "llm/model.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <optional>

#include "base/file_watch.h"
#include "base/memory.h"
#include "formats/mnn/model_file.h"
#include "llm/embeddings.h"
#include "llm/lineage.h"
#include "llm/rope_scaling.h"
#include "llm/template_source.h"
#include "llm/tower_keys.h"

namespace minnow::llm {

/// All of a model but its tokenizer, ready for a back end.
struct CompiledModel {
  Program program;
  std::shared_ptr<FileWatch> files = std::make_shared<FileWatch>();
  ModelFacts facts;
  std::shared_ptr<const Matrix> embeddings;
  std::shared_ptr<const Matrix> layer_embeddings;
  std::shared_ptr<const Matrix> output_matrix;
  std::optional<vision::TowerSpec> tower;
  std::shared_ptr<MediaEncoder> vision;
  bool spared_rope_scaling = false;  // Whether a factor was given for other models.
};

namespace {

// However short memory is at the moment, a context below this would be of little use.
constexpr int64_t kMinDefaultContext = 4096;

int64_t affordable_context(const ModelFacts& facts) {
  if (facts.state.per_row == 0) return kMaxDefaultContext;
  const int64_t spare = available_memory() / 10 * 9 - facts.architecture.weight_bytes -
                        facts.arena_bytes - facts.state.fixed;
  return std::clamp(spare / facts.state.per_row / 1024 * 1024, kMinDefaultContext,
                    kMaxDefaultContext);
}

LoadOptions load_options_of(const Settings& settings, const Monitor& monitor) {
  return {.precision = settings.precision,
          .cache_type = settings.cache_type,
          .cache_dir = settings.cache_dir,
          .stream_weights = settings.stream_weights,
          .monitor = monitor};
}

// A checkpoint, and a bundle that Minnow converted, have lost nothing, so `is_export` is false.
void restore_rope_scaling(Graph& decoder, const Traits& traits, bool is_export,
                          const Settings& settings, CompiledModel& model) {
  std::optional<double> factor = settings.llama3_rope_factor;
  if (factor > 0 && settings.scales_only_llama3 && !is_unscaled_llama3(traits)) {
    model.spared_rope_scaling = true;
    return;
  }
  if (factor > 0 && !may_be_llama(traits)) {
    throw Error(ErrorCode::kInvalidArgument,
                "--rope-scaling llama3 is for Llama 3, but this model's type is {:.60}",
                traits.model_type);
  }
  if (!factor) factor = is_export ? lost_llama3_factor(traits) : 0;
  if (*factor == 0) return;
  apply_llama3_scaling(decoder, *factor);
  model.facts.repairs.push_back(
      fmt::format("restored Llama 3's RoPE scaling (llama3:{})", *factor));
}

void settle_context(ModelFacts& facts, const Traits& traits, const Bundle& bundle,
                    const Settings& settings) {
  facts.trained_length = bundle.integer("max_position_embeddings");
  if (facts.trained_length.value_or(0) == 0) facts.trained_length = family_trained_length(traits);
  facts.context = settings.context > 0 ? settings.context
                                       : std::min(affordable_context(facts),
                                                  facts.trained_length.value_or(INT64_MAX));
}

CompiledModel compile_model(Graph decoder, bool is_export, const HasToken& has_token,
                            const Bundle& bundle, const Settings& settings,
                            const Backend& backend) {
  CompiledModel model;
  ModelFacts& facts = model.facts;
  facts.model_type = bundle.text("model_type").value_or("");
  facts.architecture = describe(decoder);
  facts.state = state_size(decoder, settings.cache_type);
  facts.batches = joins_conversations(decoder);
  model.output_matrix = output_matrix(decoder);
  const Traits traits{.model_type = facts.model_type,
                      .rope_base = plain_rope_base(decoder),
                      .width = facts.architecture.width,
                      .vocabulary = facts.architecture.vocabulary,
                      .ties_embeddings = ties_embeddings(bundle),
                      .has_token = has_token};
  restore_rope_scaling(decoder, traits, is_export, settings, model);
  model.program =
      compile_decoder(std::move(decoder), {.fuse = settings.fuse, .targets = backend.targets()});
  std::vector<int64_t> symbols;
  set_row_counts(model.program.graph, {.all = settings.chunk, .kept = 1, .logits = 1}, symbols);
  facts.arena_bytes = model.program.arena_bytes(symbols);
  facts.steps = static_cast<int>(model.program.steps.size());
  facts.notes = model.program.notes;
  settle_context(facts, traits, bundle, settings);
  return model;
}

CompiledModel compile_bundle(const Bundle& bundle, const HasToken& has_token,
                             const Settings& settings, const Backend& backend) {
  const mnn::ModelFile file(bundle.graph_file(), bundle.weight_file());
  const Graph decoder = import_decoder(bundle, file);
  CompiledModel model;
  try {
    model =
        compile_model(decoder, !file.is_written_by_minnow(), has_token, bundle, settings, backend);
  } catch (const Error& error) {
    throw error.within(file.path().string());
  }
  ModelFacts& facts = model.facts;
  model.embeddings = open_embeddings(bundle, decoder, facts.architecture);
  model.layer_embeddings = open_layer_embeddings(bundle, decoder);
  if (bundle.flag("is_visual").value_or(false)) {
    try {
      model.tower = read_tower_spec(bundle, facts.architecture.width);
    } catch (const Error& error) {
      facts.tower_fault = error.what();
    }
    facts.sees_images = facts.tower_fault.empty();
  }
  return model;
}

// Some models leave placeholders for pictures or sound past the end of their matrices.
void check_vocabulary(const text::Tokenizer& tokenizer, int64_t vocabulary, const Bundle& bundle) {
  TokenId needed = tokenizer.size();
  while (needed > vocabulary && tokenizer.is_control(needed - 1)) --needed;
  for (const TokenId stop : tokenizer.stop_ids()) needed = std::max(needed, stop + 1);
  if (needed > vocabulary) {
    throw Error(ErrorCode::kBadModel,
                "{}: has {} tokens, but the model knows only {}; it is another model's tokenizer",
                bundle.tokenizer_file().string(), tokenizer.size(), vocabulary);
  }
}

// The two take about as long as each other, and are most of a warm start.
std::pair<CompiledModel, text::Tokenizer> read_bundle(const Bundle& bundle,
                                                      const Settings& settings,
                                                      const Backend& backend) {
  const std::shared_future<text::Tokenizer> loading = std::async(load_tokenizer, std::cref(bundle));
  const auto has_token = [&](std::string_view token) {
    try {
      return loading.get().find(token).has_value();
    } catch (const Error&) {
      return false;  // It is thrown again below, where it is not taken for a fault of the graph.
    }
  };
  CompiledModel model = compile_bundle(bundle, has_token, settings, backend);
  text::Tokenizer tokenizer = loading.get();
  check_vocabulary(tokenizer, model.facts.architecture.vocabulary, bundle);
  std::vector<std::string>& repairs = model.facts.repairs;
  repairs.insert(repairs.end(), tokenizer.repairs().begin(), tokenizer.repairs().end());
  return {std::move(model), std::move(tokenizer)};
}

}  // namespace

text::Tokenizer load_tokenizer(const Bundle& bundle) {
  return text::Tokenizer::load(bundle.tokenizer_file(), tokenizer_hints(bundle));
}

ModelFacts inspect(const Bundle& bundle, const Settings& settings, const Backend& backend) {
  return FileWatch().use([&] { return read_bundle(bundle, settings, backend).first.facts; });
}

struct Model::Lazy {
  std::mutex mutex;
  std::optional<text::ChatTemplate> chat_template;
};

std::shared_ptr<const Model> Model::load(const Bundle& bundle, Settings settings,
                                         std::shared_ptr<Backend> backend, const Monitor& monitor) {
  const auto files = std::make_shared<FileWatch>();
  // The tower is opened for the first picture, and must then be the one that came with the decoder.
  std::filesystem::path tower = bundle.file("visual_model", "visual.mnn");
  files->note(tower);
  files->note(tower += ".weight");
  auto read = files->use([&] { return read_bundle(bundle, settings, *backend); });
  CompiledModel& compiled = read.first;
  compiled.files = files;
  if (compiled.tower) {
    const vision::VisionOptions options{.max_pixels = settings.image_pixels,
                                        .fuse = settings.fuse,
                                        .load = load_options_of(settings, {}),
                                        .files = files};
    compiled.vision = std::make_shared<vision::VisionEncoder>(*compiled.tower, backend, options);
  }
  return files->use([&] {
    return std::shared_ptr<const Model>(new Model(std::move(compiled), std::move(read.second),
                                                  bundle, std::move(settings), std::move(backend),
                                                  monitor));
  });
}

std::shared_ptr<const Model> Model::assemble(ModelParts parts, const Bundle& bundle,
                                             Settings settings, std::shared_ptr<Backend> backend,
                                             const Monitor& monitor) {
  MINNOW_ASSERT(parts.layer_embeddings || parts.decoder.find_input(kLayerEmbeddingsInput) < 0);
  const auto has_token = [&](std::string_view token) {
    return parts.tokenizer.find(token).has_value();
  };
  CompiledModel compiled = compile_model(std::move(parts.decoder), /*is_export=*/false, has_token,
                                         bundle, settings, *backend);
  const Architecture& architecture = compiled.facts.architecture;
  if (parts.embeddings->columns != architecture.width ||
      parts.embeddings->rows < architecture.vocabulary) {
    throw Error(ErrorCode::kBadModel,
                "the embeddings '{}' are {} x {}, but the model needs {} x {}",
                parts.embeddings->name, parts.embeddings->rows, parts.embeddings->columns,
                architecture.vocabulary, architecture.width);
  }
  check_vocabulary(parts.tokenizer, architecture.vocabulary, bundle);
  compiled.embeddings = std::move(parts.embeddings);
  compiled.layer_embeddings = std::move(parts.layer_embeddings);
  compiled.facts.sees_images = parts.vision != nullptr;
  compiled.vision = std::move(parts.vision);
  return std::shared_ptr<const Model>(new Model(std::move(compiled), std::move(parts.tokenizer),
                                                bundle, std::move(settings), std::move(backend),
                                                monitor));
}

Model::Model(CompiledModel compiled, text::Tokenizer tokenizer, Bundle bundle, Settings settings,
             std::shared_ptr<Backend> backend, const Monitor& monitor)
    : bundle_(std::move(bundle)),
      files_(std::move(compiled.files)),
      settings_(std::move(settings)),
      facts_(std::move(compiled.facts)),
      tokenizer_(std::move(tokenizer)),
      embeddings_(std::move(compiled.embeddings)),
      layer_embeddings_(std::move(compiled.layer_embeddings)),
      output_matrix_(std::move(compiled.output_matrix)),
      backend_(std::move(backend)),
      executable_(backend_->load(std::move(compiled.program), load_options(monitor))),
      vision_(std::move(compiled.vision)),
      lazy_(std::make_unique<Lazy>()) {
  if (compiled.spared_rope_scaling) {
    monitor.warn(fmt::format(
        "{}: --rope-scaling leaves this model as it is, since it is not a Llama 3 that lacks it",
        bundle_.folder().string()));
  }
}

Model::~Model() = default;

LoadOptions Model::load_options(const Monitor& monitor) const {
  return load_options_of(settings_, monitor);
}

const text::ChatTemplate& Model::chat_template() const {
  const std::lock_guard lock(lazy_->mutex);
  if (!lazy_->chat_template) lazy_->chat_template = load_chat_template(bundle_, tokenizer_);
  return *lazy_->chat_template;
}

MediaEncoder& Model::vision() const {
  if (!facts_.tower_fault.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "this model cannot see images: {}",
                facts_.tower_fault);
  }
  if (!facts_.sees_images) {
    throw Error(ErrorCode::kInvalidArgument,
                "this model cannot see images: {} has no vision encoder",
                bundle_.folder().string());
  }
  return *vision_;
}

void Model::check_tokens(std::span<const TokenId> ids) const {
  for (const TokenId id : ids) {
    if (id < 0 || id >= architecture().vocabulary) {
      throw Error(ErrorCode::kInvalidArgument, "the token id {} is outside the vocabulary of {}",
                  id, architecture().vocabulary);
    }
  }
}

void Model::note_length(int64_t tokens, const Monitor& monitor) const {
  const int64_t trained = facts_.trained_length.value_or(INT64_MAX);
  if (tokens <= trained || !owes_length_warning_.exchange(false)) return;
  monitor.warn(fmt::format(
      "the text has passed the {} tokens that this model was trained on, so it may write nonsense",
      trained));
}

}  // namespace minnow::llm
