// Graphs, weights and checkpoints.

#include <algorithm>
#include <bit>
#include <map>
#include <optional>

#include "backends/cpu/cpu_backend.h"
#include "base/checked.h"
#include "formats/gguf/file.h"
#include "formats/mnn/model_file.h"
#include "formats/safetensors/tensor_set.h"
#include "fuzz/targets.h"
#include "llm/forward.h"
#include "load/encoder/encoder_source.h"
#include "load/source.h"

namespace minnow::fuzz {
namespace {

// A small file may rightly ask for a great deal of work, so only small graphs are run.
constexpr int64_t kMostElements = 1 << 15;

/// A file's graph. An input's extent -N becomes a symbol whose value is N; or 3, for -1.
class Imported {
 public:
  explicit Imported(const Parts& parts) {
    const mnn::ModelFile file(scratch_file("graph.mnn", parts[0]),
                              scratch_file("graph.mnn.weight", parts[1]));
    (void)file.version();
    MINNOW_ASSERT(file.input_uses().size() == file.inputs().size());
    GraphBuilder builder;
    std::map<int64_t, Dim> free;
    for (const mnn::InputInfo& input : file.inputs()) {
      for (const int64_t extent : input.dims) {
        if (extent >= 0 || free.contains(extent)) continue;
        free[extent] = builder.symbol("size");
        symbols_.push_back(extent == -1 ? 3 : -extent);
      }
    }
    const auto bind = [&](const mnn::InputInfo& input) {
      Shape shape;
      for (const int64_t extent : input.dims) shape.push_back(extent < 0 ? free[extent] : extent);
      return builder.input(input.name, input.type, shape);
    };
    const std::vector<ValueId> values = file.import_into(builder, bind, file.outputs());
    for (size_t i = 0; i < values.size(); ++i) builder.output(file.outputs()[i], values[i]);
    graph_ = builder.finish();
  }

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// The shapes of the outputs; nothing if the graph is too large to run.
  [[nodiscard]] std::optional<std::vector<std::vector<int64_t>>> run(bool fuse, Precision precision,
                                                                     std::string_view feed) const {
    static const auto backend = make_cpu_backend({.threads = 1});
    Program program = compile(graph_, {.fuse = fuse});
    if (!is_small(program)) return std::nullopt;
    const int64_t rows = feed.empty() ? 0 : feed[0] & 15;
    const bool stateful =
        std::ranges::any_of(graph_.nodes, [](const Node& node) { return is_stateful(*node.op); });
    if (stateful && rows == 0) return std::nullopt;
    const std::vector<std::vector<int32_t>> data = input_data(feed.substr(feed.empty() ? 0 : 1));
    std::vector<const void*> inputs;
    for (const auto& words : data) inputs.push_back(words.data());

    const auto executable = backend->load(std::move(program), {.precision = precision});
    const auto runner = executable->new_runner();
    const auto state = executable->new_state();
    const Segment segment{state.get(), rows};
    runner->run({symbols_, inputs, std::span(&segment, stateful ? 1 : 0)});
    std::vector<std::vector<int64_t>> shapes;
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      shapes.emplace_back(runner->shape(i).begin(), runner->shape(i).end());
    }
    return shapes;
  }

 private:
  // Sizes that are read from data count as 1.
  [[nodiscard]] bool is_small(const Program& program) const {
    std::vector<int64_t> symbols = symbols_;
    symbols.resize(program.graph.symbols.size(), 1);
    const StateSize state = state_size(program.graph, CacheType::kF32);
    return std::max(state.fixed, state.per_row) <= 16 * kMostElements &&
           std::ranges::all_of(program.graph.values, [&](const Value& value) {
             int64_t elements = 1;
             for (const Dim& extent : value.shape) {
               elements = checked_mul(elements, std::max<int64_t>(extent.evaluate(symbols), 1));
             }
             return elements <= kMostElements;
           });
  }

  [[nodiscard]] std::vector<std::vector<int32_t>> input_data(std::string_view integers) const {
    std::vector<std::vector<int32_t>> data;
    size_t next = 0;
    for (const Port& port : graph_.inputs) {
      const Value& value = graph_.values[port.value];
      auto& words = data.emplace_back(value.elements().evaluate(symbols_));
      for (size_t i = 0; i < words.size(); ++i) {
        if (value.type == DType::kF32) {
          words[i] = std::bit_cast<int32_t>(static_cast<float>(i * 7 % 11) / 4 - 1);
        } else if (next < integers.size()) {
          words[i] = static_cast<int8_t>(integers[next++]);
        }
      }
    }
    return data;
  }

  Graph graph_;
  std::vector<int64_t> symbols_;
};

/// Both ways to read a row agree.
void read_rows(const Matrix& matrix) {
  std::vector<float> mapped(matrix.columns);
  std::vector<float> fetched(matrix.columns);
  for (int64_t row = 0; row < matrix.rows; row += 1 + matrix.rows / 8) {
    matrix.read_row(row, mapped);
    matrix.fetch_row(row, fetched);
    MINNOW_ASSERT(std::ranges::equal(
        mapped, fetched, [](float a, float b) { return a == b || (a != a && b != b); }));
  }
}

}  // namespace

void fuzz_graph(const Parts& parts) {
  const Imported imported(parts);
  const auto plain = imported.run(false, Precision::kHigh, parts[2]);
  const auto fused = imported.run(true, Precision::kLow, parts[2]);
  MINNOW_ASSERT(!plain || !fused || plain == fused);
}

void fuzz_weights(const Parts& parts) {
  const Imported imported(parts);
  for (const Node& node : imported.graph().nodes) {
    if (const auto* experts = node.as<op::Experts>()) {
      for (const Matrix* weight : expert_matrices(*experts))
        must_succeed([&] { read_rows(*weight); });
    }
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr) continue;
    for (const Projection& part : linear->parts) must_succeed([&] { read_rows(*part.weight); });
  }
  (void)imported.run(true, parts[1].size() % 2 == 0 ? Precision::kLow : Precision::kHigh, {});
}

void fuzz_safetensors(const Parts& parts) {
  std::string file(parts[0]);
  if (!parts[1].empty()) {
    const uint64_t length = file.size();
    file.insert(0, reinterpret_cast<const char*>(&length), sizeof length).append(parts[1]);
  }
  std::filesystem::remove_all(scratch() / "set");
  scratch_file("set/a.safetensors", file);
  if (!parts[2].empty()) scratch_file("set/model.safetensors.index.json", parts[2]);
  const safetensors::TensorSet set(scratch() / "set");
  for (const char* name : {"a", "b", "c"}) {
    const safetensors::Tensor* tensor = set.find(name);
    if (tensor == nullptr) continue;
    MINNOW_ASSERT(&set.get(name, tensor->shape) == tensor);
    const std::vector<float> values = tensor->floats();
    const auto matrix = tensor->matrix();
    MINNOW_ASSERT(matrix->rows * matrix->columns == std::ssize(values));
    read_rows(*matrix);
  }
}

void fuzz_gguf(const Parts& parts) {
  // As floats of any width these bytes are small and finite, so a model gets as far as running.
  constexpr size_t kTensorBytes = 1 << 17;
  const auto path = scratch_file("a.gguf", std::string(parts[0]).append(kTensorBytes, '\x21'));
  const gguf::File file(path);
  for (const auto& [name, tensor] : file.tensors()) {
    if (tensor.data.empty()) continue;
    must_succeed([&, &tensor = tensor] {
      const Matrix matrix = file.matrix(tensor, 0, tensor.rows());
      matrix.validate();
      read_rows(matrix);
    });
  }
  const auto source = load::open_source(path);
  llm::Settings settings = llm::resolve_settings(source->read_settings({}), {.chunk = 4});
  settings.cache_dir.clear();
  if (const auto task = load::encoder_task(path)) {
    return (void)load::read_encoder(path, *task, settings, {}).tokenizer.encode(parts[1]);
  }
  static const std::shared_ptr<Backend> backend = make_cpu_backend({.threads = 1});
  const auto model = load::load_model(*source, settings, backend);
  (void)model->tokenizer().encode(parts[1]);
  const auto state = model->new_state();
  const std::array<text::TokenId, 2> tokens{};
  llm::Forward(model).run({.state = state.get(), .tokens = tokens, .logit_rows = 1}, nullptr);
  (void)model->read_head(llm::HeadCheck::kAgainstTrunk);
  (void)model->chat_format();
}

}  // namespace minnow::fuzz
