#include "llm/decoder.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "compile/select_rows.h"
#include "graph/builder.h"

namespace minnow::llm {
namespace {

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
    if (is_recurrent(*node.op)) ++facts.recurrent_layers;
    if (node.as<op::Attention>() == nullptr || facts.attention_layers++ > 0) continue;
    const Shape& queries = decoder.values[node.inputs[0]].shape;
    facts.heads = queries[1].constant();
    facts.head_size = queries[2].constant();
    facts.kv_heads = decoder.values[node.inputs[1]].shape[1].constant();
  }
}

void describe_weights(const Graph& decoder, Architecture& facts) {
  std::map<std::pair<int, int64_t>, int64_t> parameters_by_encoding;
  const auto count = [&](const Matrix& matrix) {
    const Quantisation& how = matrix.quantisation;
    const auto encoding = matrix.is_quantised()
                              ? std::pair(how.bits, how.block)
                              : std::pair(8 * storage_size(matrix.storage), int64_t{0});
    parameters_by_encoding[encoding] += matrix.rows * matrix.columns;
    facts.parameters += matrix.rows * matrix.columns;
    facts.weight_bytes += matrix.stored_bytes();
  };
  for (const std::shared_ptr<const Matrix>& matrix : matrices_of(decoder)) count(*matrix);
  facts.active_bytes = facts.weight_bytes;
  for (const Node& node : decoder.nodes) {
    const auto* mixture = node.as<op::Experts>();
    if (mixture == nullptr) continue;
    const int64_t before = facts.weight_bytes;
    for (const Matrix* matrix : expert_matrices(*mixture)) count(*matrix);
    facts.experts = std::ssize(mixture->experts);
    facts.active_experts = decoder.values[node.inputs[2]].shape[1].constant();
    facts.active_bytes += (facts.weight_bytes - before) / facts.experts *
                          std::min(facts.active_experts, facts.experts);
  }
  const auto commonest = std::ranges::max_element(parameters_by_encoding, {},
                                                  [](const auto& entry) { return entry.second; });
  if (commonest != parameters_by_encoding.end()) {
    std::tie(facts.weight_bits, facts.weight_block) = commonest->first;
  }
}

Graph with_best_tokens(Graph decoder, const Dim& rows, int64_t vocabulary) {
  const ValueId given = required_port(decoder.outputs, kLogitsOutput).value;
  GraphBuilder b(std::move(decoder));
  const ValueId logits = b.reshape(given, {rows, vocabulary});
  // An infinity less itself is NaN, which TopK takes to be the largest.
  const ValueId checked = b.add(logits, b.binary(BinaryFn::kSub, logits, logits));
  const auto [logit, token] = b.top_k(checked, -1, 1);
  b.output(kBestTokenOutput, token);
  b.output(kBestLogitOutput, logit);
  return b.finish();
}

}  // namespace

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

float embedding_scale(const Graph& decoder) {
  const ValueId input = required_port(decoder.inputs, kEmbeddingsInput).value;
  for (const Node& node : decoder.nodes) {
    const auto* binary = node.as<op::Binary>();
    if (binary == nullptr || binary->fn != BinaryFn::kMul) continue;
    for (const int side : {0, 1}) {
      if (decoder.underlying(node.inputs[side]) != input) continue;
      const auto factor = decoder.constant_floats(node.inputs[1 - side]);
      if (factor && factor->size() == 1 && factor->front() != 0) return factor->front();
    }
  }
  return 1;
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
  const int64_t vocabulary =
      elements_per_row(decoder, required_port(decoder.outputs, kLogitsOutput));
  const Dim kept = select_rows(decoder, outputs, row_count(decoder), kKeptRows);
  const Dim rows = select_rows(decoder, std::span(outputs).first(1), kept, kLogitRows);
  if (options.targets.front().name != "cpu") {
    decoder = with_best_tokens(std::move(decoder), rows, vocabulary);
  }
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
