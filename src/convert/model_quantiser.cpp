#include "convert/model_quantiser.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "base/half.h"

namespace minnow::convert {
namespace {

// For measure_inputs(). On SmolLM2-135M 0.25 and 0.5 did equally well, and 0.1 a tenth worse.
constexpr float kCaution = 0.3F;

// A small error in a router's matrix picks another expert, and the matrix is tiny.
bool is_router(const Graph& graph, const Node& node) {
  return std::ranges::any_of(graph.nodes, [&](const Node& reader) {
    return reader.as<op::Softmax>() != nullptr && reader.inputs[0] == node.outputs[0];
  });
}

bool is_outer_matrix(const op::Experts& mixture, const Matrix& weight) {
  return std::ranges::any_of(mixture.experts, [&](const Expert& expert) {
    return expert.outer.weight->name == weight.name;
  });
}

}  // namespace

ModelQuantiser::ModelQuantiser(const load::Checkpoint& checkpoint, const text::Tokenizer& tokenizer,
                               const text::StoredChat& chat, const Options& options)
    : checkpoint_(checkpoint),
      options_(options),
      pool_(options.threads > 0 ? options.threads : default_thread_count()),
      backend_(make_cpu_backend({.threads = pool_.size()})),
      bits_(options.bits) {
  if (options.fast || options.bits == kHalfBits) return;
  samples_ = options.calibration.empty()
                 ? built_in_samples(tokenizer, chat)
                 : samples_from_file(options.calibration, options.encoding, tokenizer);
  // A tokenizer may end in placeholders that have no embedding.
  for (std::vector<text::TokenId>& sample : samples_) {
    std::ranges::replace_if(
        sample, [&](text::TokenId id) { return id >= checkpoint.vocabulary; }, 0);
  }
}

int64_t ModelQuantiser::calibration_tokens() const {
  int64_t count = 0;
  for (const auto& sample : samples_) count += std::ssize(sample) - 1;
  return count;
}

// MNN looks up embeddings of these widths only.
int ModelQuantiser::tied_bits() const {
  return options_.bits <= 4 ? 4 : std::max(options_.bits, 8);
}

void ModelQuantiser::begin_decoder() {
  if (samples_.empty()) return;
  run_ = start_decoder_run(checkpoint_, samples_, backend_, options_.monitor.cancel);
}

void ModelQuantiser::begin_head(const Projection& output) {
  if (!run_) return;
  run_ = start_head_run(checkpoint_, output, samples_, *run_, backend_, options_.monitor.cancel);
  measured_ = kNoValue;
}

// Text cannot calibrate the tower, and its width has no bearing on the speed of decoding.
void ModelQuantiser::begin_tower() {
  run_.reset();
  bits_ = std::max(options_.bits, 8);
}

Matrix ModelQuantiser::encode(const Matrix& weight) {
  if (bits_ == kHalfBits) return weight;
  const bool tied = checkpoint_.tied && weight.name == checkpoint_.embeddings()->name;
  const WeightFormat format{tied ? tied_bits() : bits_, options_.block, options_.half_scales};
  const CancelToken* cancel = options_.monitor.cancel;
  if (!run_) return quantise(weight, format, nullptr, pool_, cancel);

  const int index = run_->find_reader(weight.name);
  const Node& node = run_->graph().nodes[index];
  // One expert sees too few of the samples to be measured. Its inner matrices go by the rows of all
  // the experts, and its outer one by none.
  const auto* mixture = node.as<op::Experts>();
  if (mixture != nullptr && is_outer_matrix(*mixture, weight)) {
    return quantise(weight, format, nullptr, pool_, cancel);
  }
  if (mixture == nullptr && is_router(run_->graph(), node)) return weight;
  const ValueId input = node.inputs[0];
  if (std::exchange(measured_, input) != input) {
    try {
      statistics_ = measure_inputs(run_->floats(input), weight.columns, kCaution, pool_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNumeric) throw;
      throw error.within(fmt::format("calibrating '{}'", weight.name));
    }
  }
  Matrix result = quantise(weight, format, &statistics_, pool_, cancel);
  // A layer's experts are too large to hold, so the run keeps their stored weights.
  if (mixture == nullptr) run_->replace_weight(index, result);
  return result;
}

void append_as_bfloat16(const Matrix& table, AtomicFile& file, const CancelToken* cancel) {
  std::vector<float> row(table.columns);
  std::vector<uint16_t> narrowed(table.columns);
  for (int64_t i = 0; i < table.rows; ++i) {
    check_cancel(cancel);
    table.fetch_row(i, row);
    std::ranges::transform(row, narrowed.begin(), float_to_bfloat);
    file.append(std::as_bytes(std::span(narrowed)));
  }
}

}  // namespace minnow::convert
