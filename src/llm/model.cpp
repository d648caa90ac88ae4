#include "llm/model.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <optional>
#include <utility>

#include "base/os/process.h"
#include "llm/vocabulary.h"
#include "runtime/device_backend.h"

namespace minnow::llm {

/// A decoder that is ready for a back end.
struct CompiledModel {
  Program program;
  ModelFacts facts;
  std::shared_ptr<const Matrix> output_matrix;
  int64_t resident_bytes = 0;  // Of the weights that must stay in the memory that states take.
};

namespace {

// However short memory is at the moment, a context below this would be of little use.
constexpr int64_t kMinDefaultContext = 4096;

int64_t affordable_context(const CompiledModel& model, const Backend& backend) {
  const ModelFacts& facts = model.facts;
  const StateSize& state = facts.state;
  if (state.kept_per_row() == 0) return kMaxDefaultContext;
  // Android ends an app that grows, well before the memory is full.
  if (os::is_phone()) return kMinDefaultContext;
  const int64_t bounded =
      state.bytes_at(kMaxDefaultContext) - state.kept_per_row() * kMaxDefaultContext;
  const int64_t spare =
      backend.free_bytes() / 10 * 9 - model.resident_bytes - facts.arena_bytes - bounded;
  return std::clamp(spare / state.kept_per_row() / 1024 * 1024, kMinDefaultContext,
                    kMaxDefaultContext);
}

// Counts the weights as the device holds them. `stored_dense` is the file's bytes for all but the
// experts.
void weigh_on(const DeviceBackend& device, int64_t stored_dense, CompiledModel& model) {
  Architecture& facts = model.facts.architecture;
  const DeviceWeights weights = device.weigh(model.program);
  int64_t experts = facts.weight_bytes - stored_dense;
  int64_t active_experts = facts.active_bytes - stored_dense;
  model.resident_bytes = weights.dense + weights.experts;
  if (weights.experts > 0) {
    const double growth = static_cast<double>(weights.experts) / static_cast<double>(experts);
    active_experts = std::llround(static_cast<double>(active_experts) * growth);
    experts = weights.experts;
  } else if (device.shares_memory()) {
    model.resident_bytes += active_experts;
  }
  facts.weight_bytes = weights.dense + experts;
  facts.active_bytes = weights.dense + active_experts;
}

CompiledModel compile_graph(Graph decoder, const Settings& settings, const Backend& backend) {
  CompiledModel model;
  ModelFacts& facts = model.facts;
  facts.architecture = describe(decoder);
  facts.state = state_size(decoder, settings.cache_type);
  if (backend.name() != "cpu")
    facts.state.sliding_per_row = facts.state.window = 0;  // GPUs keep all.
  facts.batches = joins_conversations(decoder);
  model.output_matrix = output_matrix(decoder);
  int64_t stored_dense = 0;
  for (const auto& matrix : matrices_of(decoder)) stored_dense += matrix->stored_bytes();
  model.program =
      compile_decoder(std::move(decoder), {.fuse = settings.fuse, .targets = backend.targets()});
  model.resident_bytes = facts.architecture.active_bytes;
  if (const auto* device = DeviceBackend::of(backend)) weigh_on(*device, stored_dense, model);
  std::vector<int64_t> symbols;
  set_row_counts(model.program.graph, {.all = settings.chunk, .kept = 1, .logits = 1}, symbols);
  facts.arena_bytes = model.program.arena_bytes(symbols);
  facts.steps = static_cast<int>(model.program.steps.size());
  facts.notes = model.program.notes;
  return model;
}

void check_embeddings(const Matrix& table, const Architecture& architecture) {
  if (table.columns == architecture.width && table.rows >= architecture.vocabulary) return;
  throw Error(ErrorCode::kBadModel, "the embeddings '{}' are {} x {}, but the model needs {} x {}",
              table.name, table.rows, table.columns, architecture.vocabulary, architecture.width);
}

// Takes the decoder out of `parts`.
CompiledModel compile_parts(ModelParts& parts, const Settings& settings, const Backend& backend) {
  MINNOW_ASSERT(parts.layer_embeddings || parts.decoder.find_input(kLayerEmbeddingsInput) < 0);
  CompiledModel model;
  try {
    model = compile_graph(std::exchange(parts.decoder, {}), settings, backend);
  } catch (const Error& error) {
    throw error.within(parts.paths.graph.string());
  }
  ModelFacts& facts = model.facts;
  facts.model_type = parts.model_type;
  facts.sources = parts.config_files;
  facts.sources.push_back(parts.paths.graph);
  for (std::filesystem::path& file : parts.files->paths()) {
    if (file != parts.paths.graph) facts.sources.push_back(std::move(file));
  }
  facts.trained_length = parts.trained_length;
  facts.has_long_frequencies = parts.has_long_frequencies;
  facts.context = settings.context > 0 ? settings.context
                                       : std::min(affordable_context(model, backend),
                                                  facts.trained_length.value_or(INT64_MAX));
  facts.sees_images = parts.vision != nullptr;
  facts.tower_fault = parts.tower_fault;
  check_embeddings(*parts.embeddings, facts.architecture);

  const text::Tokenizer& tokenizer = parts.tokenizer.get();
  check_vocabulary(tokenizer, facts.architecture.vocabulary, parts.paths.tokenizer);
  facts.warnings = parts.warnings;
  facts.repairs = parts.repairs;
  facts.repairs.insert(facts.repairs.end(), tokenizer.repairs().begin(), tokenizer.repairs().end());
  return model;
}

}  // namespace

ModelFacts inspect(ModelParts parts, const Settings& settings, const Backend& backend) {
  return parts.files->use([&] { return compile_parts(parts, settings, backend).facts; });
}

struct Model::Lazy {
  std::mutex mutex;
  std::optional<ChatFormat> chat_format;
};

std::shared_ptr<const Model> Model::assemble(ModelParts parts, Settings settings,
                                             std::shared_ptr<Backend> backend,
                                             const Monitor& monitor) {
  const std::shared_ptr<FileWatch> files = parts.files;
  CompiledModel compiled = files->use([&] { return compile_parts(parts, settings, *backend); });
  return files->use([&] {
    return std::shared_ptr<const Model>(new Model(
        std::move(parts), std::move(compiled), std::move(settings), std::move(backend), monitor));
  });
}

Model::Model(ModelParts parts, CompiledModel compiled, Settings settings,
             std::shared_ptr<Backend> backend, const Monitor& monitor)
    : parts_(std::move(parts)),
      settings_(std::move(settings)),
      facts_(std::move(compiled.facts)),
      tokenizer_(parts_.tokenizer.get()),
      output_matrix_(std::move(compiled.output_matrix)),
      backend_(std::move(backend)),
      executable_(backend_->load(std::move(compiled.program), load_options(monitor))),
      lazy_(std::make_unique<Lazy>()) {
  for (const std::string& warning : parts_.warnings) monitor.warn(warning);
}

Model::~Model() = default;

LoadOptions Model::load_options(const Monitor& monitor) const {
  return load_options_of(settings_, monitor);
}

const ChatFormat& Model::chat_format() const {
  const std::lock_guard lock(lazy_->mutex);
  if (!lazy_->chat_format) lazy_->chat_format = parts_.read_chat_format(tokenizer_);
  return *lazy_->chat_format;
}

std::optional<HeadGraph> Model::read_head(HeadCheck check) const {
  if (!parts_.read_head) return std::nullopt;
  return files().use([&] { return parts_.read_head(*this, check); });
}

MediaEncoder& Model::vision() const {
  if (!facts_.tower_fault.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "this model cannot see images: {}",
                facts_.tower_fault);
  }
  if (!facts_.sees_images) {
    throw Error(ErrorCode::kInvalidArgument,
                "this model cannot see images: it has no vision encoder");
  }
  return *parts_.vision;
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
