#include "convert/quantised_tensors.h"

#include <optional>

#include "convert/head_vocabulary.h"
#include "convert/model_quantiser.h"
#include "convert/tally.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/checkpoint/tensor_file.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tower_kind.h"

namespace minnow::convert {
namespace {

// Construction builds the graphs, which checks every tensor that they take and notes its name.
class TensorConversion {
 public:
  TensorConversion(const std::filesystem::path& source, int threads, const Monitor& monitor)
      : options_{.threads = threads, .monitor = monitor},
        checkpoint_(source),
        tokenizer_(checkpoint_.load_tokenizer()),
        quantiser_(checkpoint_, tokenizer_, load::read_chat_settings(checkpoint_, tokenizer_).chat,
                   options_) {
    checkpoint_.tie_if_equal(monitor);
    decoder_ = load::build_decoder(checkpoint_.spec(), checkpoint_, load::Host::kMinnow);
    notes_.embeddings = checkpoint_.embeddings()->name;
    if (checkpoint_.has_head()) plan_head();
    if (checkpoint_.has_tower()) plan_tower();
    const auto is_spare = [&](std::string_view name) {
      return (name.starts_with(load::kHeadPrefix) && checkpoint_.has_head() && !head_) ||
             (name.starts_with(load::kTowerPrefix) && !notes_.tower_fault.empty());
    };
    checkpoint_.warn_of_unused(is_spare, monitor);
  }

  void write(const std::filesystem::path& path) {
    load::TensorFileWriter file(path);
    Tally written(options_.monitor, "Converting",
                  count_weights(decoder_) + (head_ ? count_weights(*head_) : 0) +
                      (tower_ ? count_weights(*tower_) : 0));
    const auto add_matrices = [&](const Graph& graph) {
      for (const Projection* projection : projections_of(graph)) {
        const Matrix& weight = *projection->weight;
        if (is_loaded_by_name(weight) && !file.has(weight.name)) {
          file.add(quantiser_.encode(weight));
        }
        written.add(weight);
      }
    };
    quantiser_.begin_decoder();
    add_matrices(decoder_);
    if (head_) {
      quantiser_.begin_head(head_output_);
      add_matrices(*head_);
    }
    quantiser_.begin_tower();
    if (tower_) add_matrices(*tower_);
    add_the_rest(file);
    file.commit(notes_);
  }

 private:
  void plan_head() {
    try {
      auto tokens = head_vocabulary({}, "", tokenizer_, checkpoint_.vocabulary);
      head_output_ = checkpoint_.head_projection(tokens);
      head_ = load::build_head(checkpoint_.spec(), checkpoint_, head_output_, load::Host::kMinnow);
      notes_.head_tokens = std::move(tokens);
    } catch (const Error& error) {
      options_.monitor.warn(fmt::format("leaving out the MTP head: {}", error.what()));
    }
  }

  void plan_tower() {
    try {
      tower_ = checkpoint_.family.tower->build(checkpoint_, checkpoint_);
    } catch (const Error& error) {
      notes_.tower_fault = error.what();
      options_.monitor.warn(fmt::format("leaving out the vision encoder: {}", error.what()));
    }
  }

  // A builder may also compute a matrix from floats, which it will do again at each load.
  [[nodiscard]] bool is_loaded_by_name(const Matrix& weight) const {
    const safetensors::Tensor* tensor = checkpoint_.tensors.find(weight.name);
    return &weight == head_output_.weight.get() ||
           (tensor != nullptr && tensor->data.data() == weight.data.data());
  }

  // Norms, biases and tables.
  void add_the_rest(load::TensorFileWriter& file) const {
    if (!checkpoint_.tied) {
      const std::shared_ptr<const Matrix> table = checkpoint_.embeddings();
      file.add(table->name, table->rows, table->columns, Storage::kBf16, [&](AtomicFile& rows) {
        append_as_bfloat16(*table, rows, options_.monitor.cancel);
      });
    }
    if (const std::vector<float>& bias = head_output_.bias; !bias.empty()) {
      file.add(
          Matrix::from_floats(std::string(load::kHeadOutput) + ".bias", std::ssize(bias), 1, bias));
    }
    for (const auto& [name, tensor] : checkpoint_.tensors.all()) {
      if (checkpoint_.tensors.was_taken(name) && !file.has(name)) file.add(*tensor.matrix());
    }
  }

  Options options_;
  load::Checkpoint checkpoint_;
  text::Tokenizer tokenizer_;
  ModelQuantiser quantiser_;
  load::TensorNotes notes_;
  Graph decoder_;
  Projection head_output_;
  std::optional<Graph> head_;
  std::optional<Graph> tower_;
};

}  // namespace

void write_quantised_tensors(const std::filesystem::path& source, const std::filesystem::path& file,
                             int threads, const Monitor& monitor) {
  TensorConversion(source, threads, monitor).write(file);
}

}  // namespace minnow::convert
