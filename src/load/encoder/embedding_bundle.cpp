// An MNN embedding bundle as an encoder. Its graph takes one text and pools it:
//
//   embeddings -> layers -> Slice(row 0, or the last) -> scale to unit length
//                 \_ body _/                             \_______ head ______/
//
// Cutting it at that Slice lets many texts share a pass. A graph that pools in any other way runs
// whole, a text at a time.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/json.h"
#include "compile/rows.h"
#include "graph/elementwise.h"
#include "load/encoder/loaders.h"
#include "load/mnn_bundle/bundle_source.h"
#include "load/mnn_bundle/embeddings.h"
#include "load/mnn_bundle/port_names.h"
#include "text/tokenizer/unicode.h"

namespace minnow::load {
namespace {

int64_t embedding_width(const Bundle& bundle, const mnn::ModelFile& file) {
  const mnn::InputInfo* input = file.find_input(kMnnEmbeddings);
  if (input != nullptr && input->type == DType::kF32 && input->dims.size() == 3) {
    const int64_t width =
        input->dims[2] > 1 ? input->dims[2] : bundle.integer("hidden_size").value_or(0);
    if (width > 0) return width;
  }
  throw Error(ErrorCode::kUnsupported, "{}: the graph does not take embeddings as '{}'",
              file.path().string(), kMnnEmbeddings);
}

// MNN's runtime gives a causal mask if the key says "float", and otherwise ones.
ValueId add_bundle_mask(GraphBuilder& builder, const Bundle& bundle, const mnn::InputInfo& input,
                        const Dim& rows) {
  if (bundle.text("attention_mask") == "float") {
    return builder.mask({{.causal = true}}, {1, 1, rows, rows});
  }
  Shape shape(input.dims.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis + 1 == shape.size() || (axis > 0 && input.dims[axis] < 0)) shape[axis] = rows;
  }
  return builder.broadcast(builder.cast(builder.scalar(1), input.type), shape);
}

Graph import_embedder(const Bundle& bundle, const mnn::ModelFile& file, int64_t width) {
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  const ValueId embeddings = builder.input(embed::kEmbeddingsInput, DType::kF32, {rows, width});
  const auto bind = [&](const mnn::InputInfo& input) {
    if (input.name == kMnnEmbeddings) {
      return builder.reshape(embeddings,
                             input.dims[1] < 0 ? Shape{1, rows, width} : Shape{rows, 1, width});
    }
    if (input.name == kMnnPositions) {
      return builder.input(embed::kPositionsInput, DType::kI32,
                           input.dims.size() == 1 ? Shape{rows} : Shape{1, rows});
    }
    if (input.name == kMnnMask) return add_bundle_mask(builder, bundle, input, rows);
    throw Error(ErrorCode::kUnsupported, "the graph needs an input '{}', which Minnow cannot give",
                input.name);
  };
  const std::vector<ValueId> values = file.import_into(
      builder, bind, std::array{std::string(kMnnSentenceEmbeddings)},
      {.attention_scale = static_cast<float>(bundle.number("attn_scale").value_or(0))});
  if (builder.type(values[0]) != DType::kF32 || !product(builder.shape(values[0])).is_constant() ||
      product(builder.shape(values[0])) == 0) {
    throw Error(ErrorCode::kUnsupported, "{}: '{}' is not one vector for the text",
                file.path().string(), kMnnSentenceEmbeddings);
  }
  builder.output(embed::kStatesOutput, values[0]);
  return builder.finish();
}

// A mask whose elements are all the same changes no softmax, but would tie a pass to one text.
void drop_uniform_masks(Graph& graph) {
  std::vector<bool> uniform(graph.values.size());
  for (Node& node : graph.nodes) {
    if (node.as<op::Attention>() != nullptr && node.inputs.size() > 3 && uniform[node.inputs[3]]) {
      node.inputs.pop_back();
    }
    const bool is_known = node.as<op::Constant>() != nullptr || node.as<op::Ints>() != nullptr;
    const bool keeps_uniform = as_instruction(*node.op) || node.as<op::Broadcast>() != nullptr ||
                               node.as<op::Reshape>() != nullptr || node.as<op::Slice>() != nullptr;
    for (const ValueId output : node.outputs) {
      uniform[output] = is_known
                            ? graph.values[output].elements() == 1
                            : keeps_uniform && std::ranges::all_of(node.inputs, [&](ValueId x) {
                                return static_cast<bool>(uniform[x]);
                              });
    }
  }
  graph.prune();
}

// The rows of the shortest table that positions are looked up in.
std::optional<int64_t> position_table_rows(const Graph& graph) {
  const int input = graph.find_input(embed::kPositionsInput);
  if (input < 0) return std::nullopt;
  const std::vector<bool> is_position = graph.dependents(std::array{graph.inputs[input].value});
  std::optional<int64_t> least;
  for (const Node& node : graph.nodes) {
    const auto* gather = node.as<op::Gather>();
    if (gather == nullptr || !is_position[node.inputs[1]] ||
        graph.made_by<op::Constant>(graph.underlying(node.inputs[0])) == nullptr) {
      continue;
    }
    least = std::min(least.value_or(INT64_MAX),
                     graph.values[node.inputs[0]].shape[gather->axis].constant());
  }
  return least;
}

// How the node pools, if it takes the first or the last row and nothing else.
std::optional<embed::Pooling> row_taken_by(const Graph& graph, const Node& node, const Dim& rows) {
  const auto* slice = node.as<op::Slice>();
  if (slice == nullptr) return std::nullopt;
  const Shape& shape = graph.values[node.inputs[0]].shape;
  const auto layout = row_layout(shape, rows);
  if (!layout || layout->outer != 1 || shape[slice->axis] != rows ||
      graph.values[node.outputs[0]].shape[slice->axis] != 1) {
    return std::nullopt;
  }
  if (slice->start == 0) return embed::Pooling::kFirst;
  return slice->start == rows - 1 ? std::optional(embed::Pooling::kLast) : std::nullopt;
}

// What follows the node `index`, if that needs nothing but the node's output and constants.
std::optional<Graph> head_after(Graph graph, size_t index, const Dim& rows) {
  Node& pick = graph.nodes[index];
  pick = {.op = std::make_shared<const Op>(op::Input{}), .outputs = pick.outputs, .name = "pooled"};
  graph.inputs = {{pick.name, pick.outputs[0]}};
  graph.prune();
  const auto sees_rows = [&](const Node& node) {
    return node.outputs.empty() || !treats_rows_independently(graph, node, rows) ||
           has_rows(graph.values[node.outputs[0]].shape, rows);
  };
  return std::ranges::any_of(graph.nodes, sees_rows) ? std::nullopt
                                                     : std::optional(std::move(graph));
}

void cut_at_pooling(embed::EncoderParts& parts) {
  Graph& body = parts.body;
  const Dim rows = embed::row_symbol(body);
  for (size_t index = body.nodes.size(); index-- > 0;) {
    const std::optional<embed::Pooling> pooling = row_taken_by(body, body.nodes[index], rows);
    if (!pooling) continue;
    parts.head = head_after(body, index, rows);
    if (!parts.head) return;
    parts.pooling = *pooling;
    body.outputs[0].value = body.nodes[index].inputs[0];
    return body.prune();
  }
}

// The bundle's chat template holds the frame. Space before the text belongs to its first token.
void read_template_frame(const BundleSource& source, embed::EncoderParts& parts) {
  const text::Tokenizer& tokenizer = parts.tokenizer;
  const text::MarkedText shown = source.read_chat_format(tokenizer).chat_template.render(
      Json::array({{{"role", "user"}, {"content", "text"}}}));
  if (shown.literal.size() != 1) {
    throw Error(ErrorCode::kUnsupported, "{}: the template does not show the text once",
                source.files().folder.string());
  }
  const std::string_view whole = shown.text;
  const std::string_view before = whole.substr(0, shown.literal[0].begin);
  const std::string_view opening = text::trim_right(before);
  parts.form.lead = before.substr(opening.size());
  parts.form.frame = {{.ids = tokenizer.encode(opening)},
                      {.kind = embed::FramePiece::Kind::kFirstText},
                      {.ids = tokenizer.encode(whole.substr(shown.literal[0].end))}};
}

}  // namespace

embed::EncoderParts read_embedding_bundle(const Bundle& bundle, const mnn::ModelFile& file) {
  const BundleSource source(bundle);
  const int64_t width = embedding_width(bundle, file);
  embed::EncoderParts parts{.model_type = bundle.text("model_type").value_or(""),
                            .tokenizer = source.read_tokenizer(),
                            .body = import_embedder(bundle, file, width),
                            .pooling = embed::Pooling::kInGraph};
  parts.embeddings = open_embeddings(bundle, parts.body, {.width = width});
  drop_uniform_masks(parts.body);
  parts.positions =
      position_table_rows(parts.body)
          .value_or(bundle.integer("max_position_embeddings").value_or(kUsualRotaryLength));
  parts.form.max_tokens = parts.positions;
  cut_at_pooling(parts);
  read_template_frame(source, parts);
  return parts;
}

}  // namespace minnow::load
