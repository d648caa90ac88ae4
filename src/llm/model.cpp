#include "llm/model.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <optional>

#include "base/memory.h"
#include "llm/embeddings.h"
#include "llm/rope_scaling.h"
#include "llm/template_source.h"
#include "llm/vision/vision_encoder.h"

namespace minnow::llm {

/// All of a model but its tokenizer, ready for a back end.
struct CompiledModel {
  Program program;
  ModelFacts facts;
  std::shared_ptr<const Matrix> embeddings;
  std::shared_ptr<const Matrix> layer_embeddings;
  std::shared_ptr<const Matrix> output_matrix;
  std::shared_ptr<PictureEncoder> vision;
  bool plain_rope = false;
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

CompiledModel compile_model(Graph decoder, const Bundle& bundle, const Settings& settings,
                            const Backend& backend) {
  CompiledModel model;
  ModelFacts& facts = model.facts;
  facts.model_type = bundle.text("model_type").value_or("");
  facts.architecture = describe(decoder);
  facts.state = state_size(decoder, settings.cache_type);
  facts.batches = joins_conversations(decoder);
  model.output_matrix = output_matrix(decoder);
  if (settings.llama3_rope_factor > 0) {
    apply_llama3_scaling(decoder, settings.llama3_rope_factor);
  } else {
    model.plain_rope = has_plain_frequencies(decoder);
  }
  model.program =
      compile_decoder(std::move(decoder), {.fuse = settings.fuse, .targets = backend.targets()});
  std::vector<int64_t> symbols;
  set_row_counts(model.program.graph, {.all = settings.chunk, .kept = 1, .logits = 1}, symbols);
  facts.arena_bytes = model.program.arena_bytes(symbols);
  facts.steps = static_cast<int>(model.program.steps.size());
  facts.notes = model.program.notes;
  facts.context = settings.context > 0 ? settings.context : affordable_context(facts);
  return model;
}

CompiledModel compile_bundle(const Bundle& bundle, const Settings& settings,
                             const Backend& backend) {
  const Graph decoder = import_decoder(bundle);
  CompiledModel model;
  try {
    model = compile_model(decoder, bundle, settings, backend);
  } catch (const Error& error) {
    throw error.within(bundle.graph_file().string());
  }
  model.facts.sees_images = VisionEncoder::supports(bundle);
  model.embeddings = open_embeddings(bundle, decoder, model.facts.architecture);
  model.layer_embeddings = open_layer_embeddings(bundle, decoder);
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
  std::future<text::Tokenizer> loading = std::async(load_tokenizer, std::cref(bundle));
  CompiledModel model = compile_bundle(bundle, settings, backend);
  text::Tokenizer tokenizer = loading.get();
  check_vocabulary(tokenizer, model.facts.architecture.vocabulary, bundle);
  return {std::move(model), std::move(tokenizer)};
}

}  // namespace

text::Tokenizer load_tokenizer(const Bundle& bundle) {
  return text::Tokenizer::load(bundle.tokenizer_file(),
                               {.model_type = bundle.text("model_type").value_or("")});
}

ModelFacts inspect(const Bundle& bundle, const Settings& settings, const Backend& backend) {
  return read_bundle(bundle, settings, backend).first.facts;
}

struct Model::Lazy {
  std::mutex mutex;
  std::optional<text::ChatTemplate> chat_template;
};

std::shared_ptr<const Model> Model::load(const Bundle& bundle, Settings settings,
                                         std::shared_ptr<Backend> backend, const Monitor& monitor) {
  auto [compiled, tokenizer] = read_bundle(bundle, settings, *backend);
  if (compiled.facts.sees_images) {
    const VisionOptions options{.width = compiled.facts.architecture.width,
                                .max_pixels = settings.image_pixels,
                                .fuse = settings.fuse,
                                .load = load_options_of(settings, {})};
    compiled.vision = std::make_shared<VisionEncoder>(bundle, backend, options);
  }
  return std::shared_ptr<const Model>(new Model(std::move(compiled), std::move(tokenizer), bundle,
                                                std::move(settings), std::move(backend), monitor));
}

std::shared_ptr<const Model> Model::assemble(ModelParts parts, const Bundle& bundle,
                                             Settings settings, std::shared_ptr<Backend> backend,
                                             const Monitor& monitor) {
  MINNOW_ASSERT(parts.layer_embeddings || parts.decoder.find_input(kLayerEmbeddingsInput) < 0);
  CompiledModel compiled = compile_model(std::move(parts.decoder), bundle, settings, *backend);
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
      settings_(std::move(settings)),
      facts_(std::move(compiled.facts)),
      tokenizer_(std::move(tokenizer)),
      embeddings_(std::move(compiled.embeddings)),
      layer_embeddings_(std::move(compiled.layer_embeddings)),
      output_matrix_(std::move(compiled.output_matrix)),
      backend_(std::move(backend)),
      executable_(backend_->load(std::move(compiled.program), load_options(monitor))),
      vision_(std::move(compiled.vision)),
      lazy_(std::make_unique<Lazy>()),
      // A bundle records nothing of the scaling, but only Llama 3 has this token.
      owes_rope_warning_(compiled.plain_rope && tokenizer_.find("<|start_header_id|>")) {}

Model::~Model() = default;

LoadOptions Model::load_options(const Monitor& monitor) const {
  return load_options_of(settings_, monitor);
}

const text::ChatTemplate& Model::chat_template() const {
  const std::lock_guard lock(lazy_->mutex);
  if (!lazy_->chat_template) lazy_->chat_template = load_chat_template(bundle_, tokenizer_);
  return *lazy_->chat_template;
}

PictureEncoder& Model::vision() const {
  if (!facts_.sees_images) {
    throw Error(ErrorCode::kInvalidArgument,
                "this model cannot see images: {} has no vision encoder that Minnow can run",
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
  if (tokens <= kLlama3OriginalContext || !owes_rope_warning_.exchange(false)) return;
  monitor.warn(fmt::format(
      "the text has passed {} tokens, and this bundle lacks the RoPE scaling that Llama 3 needs "
      "for that: MNN's exporter drops it. Add --rope-scaling llama3:32 for Llama 3.2 1B and 3B, or "
      "llama3:8 for Llama 3.1 and 3.3",
      kLlama3OriginalContext));
}

}  // namespace minnow::llm
