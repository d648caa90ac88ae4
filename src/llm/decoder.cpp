#include "llm/decoder.h"

#include <algorithm>
#include <map>
#include <set>

#include "compile/select_rows.h"
#include "formats/mnn/model_file.h"
#include "llm/every_row.h"

namespace minnow::llm {
namespace {

constexpr int64_t kMaxPositionAxes = 8;

/// Gives each input of a bundle's graph its meaning.
class InputBinder {
 public:
  InputBinder(const Bundle& bundle, const mnn::ModelFile& file, GraphBuilder& builder)
      : bundle_(bundle), builder_(builder), rows_(builder.symbol("rows")), width_(width_of(file)) {}

  [[nodiscard]] const Dim& rows() const { return rows_; }

  ValueId bind(const mnn::InputInfo& input) const {
    const auto floats = [&](Shape shape) {
      return builder_.input(input.name, DType::kF32, std::move(shape));
    };
    if (input.name == kEmbeddingsInput) return floats({rows_, 1, width_});
    if (input.name == kPositionsInput) return positions(input);
    if (input.name == "attention_mask") return mask(input);
    if (input.name == "logits_index") return builder_.ints({0}, {1});
    if (input.name == kDeepstackInput) return floats({declared(input, 0, 3), rows_, width_});
    if (input.name == kLayerEmbeddingsInput) {
      return floats({1, rows_, declared(input, 2, bundle_.integer("ple_embed_dim").value_or(1))});
    }
    throw Error(ErrorCode::kUnsupported,
                "the graph needs an input '{}', which Minnow cannot give{}", input.name,
                input.name == "past_key_values" ? "; export it again with fused attention" : "");
  }

 private:
  // A declared extent, unless it varies: then it is stored as -1 or 1.
  static int64_t declared(const mnn::InputInfo& input, size_t axis, int64_t fallback) {
    return axis + 1 <= input.dims.size() && input.dims[axis] > 1 ? input.dims[axis] : fallback;
  }

  [[nodiscard]] int64_t width_of(const mnn::ModelFile& file) const {
    const mnn::InputInfo* input = file.find_input(kEmbeddingsInput);
    if (input == nullptr || input->type != DType::kF32 || !file.has_output(kLogitsOutput)) {
      throw Error(ErrorCode::kUnsupported,
                  "{}: not a chat model's graph, which takes embeddings as '{}' and gives '{}'",
                  file.path().string(), kEmbeddingsInput, kLogitsOutput);
    }
    const std::optional<int64_t> stated = bundle_.integer("hidden_size");
    const int64_t width = declared(*input, 2, stated.value_or(4096));
    if (stated && *stated != width) {
      throw Error(ErrorCode::kBadModel, "{}: hidden_size is {}, but {} takes embeddings of {}",
                  bundle_.source_of("hidden_size"), *stated, file.path().filename().string(),
                  width);
    }
    return width;
  }

  [[nodiscard]] ValueId positions(const mnn::InputInfo& input) const {
    int64_t axes = 1;
    if (bundle_.flag("is_mrope").value_or(false)) axes = bundle_.integer("mrope_axes").value_or(3);
    if (input.dims.size() == 2) axes = declared(input, 0, axes);
    if (axes > kMaxPositionAxes || input.dims.size() > 2) {
      throw Error(ErrorCode::kUnsupported, "'{}' has a shape that Minnow cannot fill", input.name);
    }
    const bool flat = input.dims.size() == 1 && axes == 1;
    return builder_.input(input.name, DType::kI32, flat ? Shape{rows_} : Shape{axes, rows_});
  }

  [[nodiscard]] ValueId mask(const mnn::InputInfo& input) const {
    const std::string kind = bundle_.text("attention_mask").value_or("float");
    if (input.type != DType::kF32 || kind.starts_with("glm")) {
      throw Error(ErrorCode::kUnsupported, "only an additive causal attention mask is supported");
    }
    const MaskRule causal{.causal = true};
    if (bundle_.text("attention_type") != "mix")
      return builder_.mask({causal}, {1, 1, rows_, rows_});
    const int64_t window = bundle_.integer("sliding_window").value_or(0);
    if (window < 1) {
      throw Error(ErrorCode::kBadModel, "{}: attention_type is mix, but there is no sliding_window",
                  bundle_.source_of("attention_type"));
    }
    return builder_.mask({causal, {.causal = true, .window = window}}, {2, 1, 1, rows_, rows_});
  }

  const Bundle& bundle_;
  GraphBuilder& builder_;
  Dim rows_;
  int64_t width_;
};

const Port& required_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) throw Error(ErrorCode::kBadModel, "the graph has no '{}'", name);
  return *found;
}

// The symbol 0, with its bounds, as the graph's own shapes spell it.
Dim row_count(const Graph& decoder) {
  for (const Dim& extent :
       decoder.values[required_port(decoder.inputs, kEmbeddingsInput).value].shape) {
    if (extent.as_symbol() == 0) return extent;
  }
  throw Error(ErrorCode::kBadModel, "'{}' does not have a row for each token", kEmbeddingsInput);
}

int64_t elements_per_row(const Graph& decoder, const Port& port) {
  const Value& value = decoder.values[port.value];
  const std::optional<Dim> each = value.elements().divide_exactly(row_count(decoder));
  if (!each || !each->is_constant() || each->constant() < 1) {
    throw Error(ErrorCode::kUnsupported, "'{}' has the shape {}, not a row for each token",
                port.name, to_string(value.shape));
  }
  return each->constant();
}

void describe_layers(const Graph& decoder, Architecture& facts) {
  for (const Node& node : decoder.nodes) {
    if (node.as<op::LinearAttention>() != nullptr) ++facts.recurrent_layers;
    if (node.as<op::Attention>() == nullptr || facts.attention_layers++ > 0) continue;
    const Shape& queries = decoder.values[node.inputs[0]].shape;
    facts.heads = queries[1].constant();
    facts.head_size = queries[2].constant();
    facts.kv_heads = decoder.values[node.inputs[1]].shape[1].constant();
  }
}

void describe_weights(const Graph& decoder, Architecture& facts) {
  std::map<std::pair<int, int64_t>, int64_t> parameters_by_encoding;
  for (const std::shared_ptr<const Matrix>& matrix : matrices_of(decoder)) {
    const Quantisation& how = matrix->quantisation;
    const auto encoding = matrix->is_quantised()
                              ? std::pair(how.bits, how.block)
                              : std::pair(8 * storage_size(matrix->storage), int64_t{0});
    parameters_by_encoding[encoding] += matrix->rows * matrix->columns;
    facts.parameters += matrix->rows * matrix->columns;
    facts.weight_bytes += matrix->stored_bytes();
  }
  const auto commonest = std::ranges::max_element(parameters_by_encoding, {},
                                                  [](const auto& entry) { return entry.second; });
  if (commonest != parameters_by_encoding.end()) {
    std::tie(facts.weight_bits, facts.weight_block) = commonest->first;
  }
}

}  // namespace

Graph import_decoder(const Bundle& bundle, const mnn::ModelFile& file) {
  GraphBuilder builder;
  const InputBinder binder(bundle, file, builder);
  std::vector<std::string> wanted = {kLogitsOutput};
  if (file.has_output(kHiddenOutput)) wanted.emplace_back(kHiddenOutput);
  const std::vector<ValueId> values = file.import_into(
      builder, [&](const mnn::InputInfo& input) { return binder.bind(input); }, wanted,
      {.attention_scale = static_cast<float>(bundle.number("attn_scale").value_or(0))});
  for (size_t i = 0; i < wanted.size(); ++i) builder.output(wanted[i], values[i]);
  try {
    return with_every_row(builder.finish(), binder.rows());
  } catch (const Error& error) {
    throw error.within(file.path().string());
  }
}

std::vector<std::shared_ptr<const Matrix>> matrices_of(const Graph& graph) {
  std::vector<std::shared_ptr<const Matrix>> matrices;
  std::set<const Matrix*> seen;
  for (const Node& node : graph.nodes) {
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr) continue;
    for (const Projection& part : linear->parts) {
      if (seen.insert(part.weight.get()).second) matrices.push_back(part.weight);
    }
  }
  return matrices;
}

std::shared_ptr<const Matrix> output_matrix(const Graph& decoder) {
  const int64_t vocabulary =
      elements_per_row(decoder, required_port(decoder.outputs, kLogitsOutput));
  std::shared_ptr<const Matrix> last;
  for (const std::shared_ptr<const Matrix>& matrix : matrices_of(decoder)) {
    if (matrix->rows == vocabulary) last = matrix;
  }
  return last;
}

Architecture describe(const Graph& decoder) {
  Architecture facts;
  facts.width = elements_per_row(decoder, required_port(decoder.inputs, kEmbeddingsInput));
  facts.vocabulary = elements_per_row(decoder, required_port(decoder.outputs, kLogitsOutput));
  if (const int hidden = decoder.find_output(kHiddenOutput); hidden >= 0) {
    facts.hidden_width = elements_per_row(decoder, decoder.outputs[hidden]);
  }
  if (const int positions = decoder.find_input(kPositionsInput); positions >= 0) {
    facts.position_axes = static_cast<int>(elements_per_row(decoder, decoder.inputs[positions]));
  }
  describe_layers(decoder, facts);
  describe_weights(decoder, facts);
  return facts;
}

bool joins_conversations(const Graph& decoder) {
  return find_row_mixer(decoder, row_count(decoder)) == nullptr;
}

Program compile_decoder(Graph decoder, const CompileOptions& options) {
  std::vector<std::string> outputs = {kLogitsOutput};
  if (decoder.find_output(kHiddenOutput) >= 0) outputs.emplace_back(kHiddenOutput);
  const Dim kept = select_rows(decoder, outputs, row_count(decoder), kKeptRows);
  select_rows(decoder, std::span(outputs).first(1), kept, kLogitRows);
  return compile(std::move(decoder), options);
}

void set_row_counts(const Graph& compiled, const RowCounts& counts, std::vector<int64_t>& symbols) {
  symbols.assign(compiled.symbols.size(), 0);
  symbols[0] = counts.all;
  for (size_t id = 1; id < symbols.size(); ++id) {
    if (compiled.symbols[id] == kKeptRows) symbols[id] = counts.kept;
    if (compiled.symbols[id] == kLogitRows) symbols[id] = counts.logits;
  }
}

}  // namespace minnow::llm
