#include "formats/mnn/importer.h"

#include <algorithm>

#include "base/error.h"
#include "formats/mnn/later_fields.h"
#include "formats/mnn/lower/lowering.h"

namespace minnow::mnn {
namespace {

// Subgraphs can name each other and loops can be long, so these bound the work of a small file.
constexpr int kMaxDepth = 8;
constexpr int64_t kMaxUnrolled = 1 << 20;
// One op can become thousands of nodes, or of elements that are worked out at load.
constexpr int64_t kMaxGraphBytes = 512 << 20;

std::string describe(const schema::Op& op) {
  const std::string_view type = schema::EnumNameOpType(op.type());
  return fmt::format("node '{}' ({}{}op type {})", text_of(op.name()), type,
                     type.empty() ? "" : ", ", static_cast<int>(op.type()));
}

Lowering find_lowering(schema::OpType type) {
  for (const auto find :
       {find_shape_op, find_slice_op, find_indexing_op, find_arithmetic_op, find_norm_op,
        find_convolution_op, find_picture_op, find_transformer_op, find_control_op}) {
    if (const Lowering lowering = find(type)) return lowering;
  }
  throw Error(ErrorCode::kUnsupported, "this op is not supported");
}

Operand produced(const OpList& graph, std::span<const Operand> tensors, int tensor) {
  if (tensors[graph.checked(tensor)].value == kNoValue) {
    throw Error(ErrorCode::kBadModel, "the tensor '{}' is needed, but no earlier op produces it",
                graph.tensor_name(tensor));
  }
  return tensors[tensor];
}

}  // namespace

Importer::Importer(const Container& file, GraphBuilder& builder, const ImportOptions& options)
    : file_(file), builder_(builder), options_(options) {
  for (const schema::SubGraph* graph : items_of(file.net().subgraphs())) {
    subgraphs_.emplace(text_of(graph->name()), graph);
  }
}

std::vector<Operand> Importer::run_main(std::span<const int> wanted, BindTensor bind) {
  const OpList graph(file_.net());
  return run(graph, std::vector<Operand>(graph.tensor_count()), wanted, bind);
}

const schema::SubGraph& Importer::subgraph(std::string_view name) const {
  const auto found = subgraphs_.find(name);
  if (found == subgraphs_.end()) {
    throw Error(ErrorCode::kBadModel, "the file has no subgraph '{}'", name);
  }
  return *found->second;
}

std::vector<Operand> Importer::run_subgraph(const OpList& graph,
                                            const std::map<int, Operand>& given,
                                            std::span<const int> wanted) {
  count_unrolled(1 + std::max<int64_t>(std::ssize(graph.ops()), graph.tensor_count()));
  std::vector<Operand> tensors(graph.tensor_count());
  for (const auto& [tensor, operand] : given) tensors[graph.checked(tensor)] = operand;
  ++depth_;
  auto results = run(graph, std::move(tensors), wanted, [](int) -> ValueId {
    throw Error(ErrorCode::kBadModel, "nothing is passed to this input of the subgraph");
  });
  --depth_;
  return results;
}

void Importer::count_unrolled(int64_t ops) {
  unrolled_ += ops;
  if (depth_ == kMaxDepth || unrolled_ > kMaxUnrolled) {
    throw Error(ErrorCode::kUnsupported,
                "subgraphs may nest {} deep and unroll to {} ops, and these go further", kMaxDepth,
                kMaxUnrolled);
  }
}

int Importer::add_cache(int layer) {
  cache_layers_.push_back(layer);
  return static_cast<int>(cache_layers_.size()) - 1;
}

int Importer::shared_cache(int layer) const {
  const auto found = std::ranges::find(cache_layers_, layer);
  if (found == cache_layers_.end()) {
    throw Error(ErrorCode::kBadModel, "it shares the cache of layer {}, but no earlier op is that",
                layer);
  }
  return static_cast<int>(found - cache_layers_.begin());
}

std::vector<Operand> Importer::run(const OpList& graph, std::vector<Operand> tensors,
                                   std::span<const int> wanted, BindTensor bind) {
  for (const schema::Op* op : graph.needed_for(wanted)) {
    try {
      lower(graph, *op, tensors, bind);
      check_growth();
    } catch (const Error& error) {
      throw error.within(describe(*op));
    }
  }
  std::vector<Operand> results;
  for (const int tensor : wanted) results.push_back(produced(graph, tensors, tensor));
  return results;
}

void Importer::check_growth() {
  constexpr int64_t kNodeBytes = 512;
  for (const auto& nodes = builder_.graph().nodes; weighed_nodes_ < nodes.size();
       ++weighed_nodes_) {
    const Node& node = nodes[weighed_nodes_];
    graph_bytes_ += kNodeBytes;
    if (const auto* ints = node.as<op::Ints>()) graph_bytes_ += ints->elements.size() * sizeof(Dim);
    const auto* constant = node.as<op::Constant>();
    if (constant != nullptr && constant->bytes.file() == nullptr)
      graph_bytes_ += constant->bytes.size();
  }
  if (graph_bytes_ > kMaxGraphBytes) {
    throw Error(ErrorCode::kUnsupported, "the graph takes more than {} MiB, apart from its weights",
                kMaxGraphBytes >> 20);
  }
}

void Importer::lower(const OpList& graph, const schema::Op& op, std::vector<Operand>& tensors,
                     BindTensor bind) {
  const bool is_input = op.type() == schema::OpType::Input;
  const Lowering lowering = is_input ? nullptr : find_lowering(op.type());
  refuse_later_fields(op, file_.graph());
  if (!text_of(op.external_path()).empty()) {
    throw Error(ErrorCode::kUnsupported, "its weights lie in a file of their own, '{}'",
                text_of(op.external_path()));
  }
  builder_.set_name(std::string(text_of(op.name())));
  std::vector<Operand> inputs;
  for (const int tensor : copy_of(op.inputs())) {
    inputs.push_back(tensor == -1 ? Operand{} : produced(graph, tensors, tensor));
  }
  OpContext context(*this, op, std::move(inputs));
  const std::vector<int> outputs = copy_of(op.outputs());
  if (!is_input) {
    lowering(context);
  } else if (tensors[graph.checked(outputs[0])].value != kNoValue) {
    return;  // The caller of the subgraph has given it.
  } else {
    context.add_output(bind(outputs[0]), context.parameters<schema::Input>().format());
  }
  if (context.outputs().size() < outputs.size()) {
    throw Error(ErrorCode::kBadModel, "it lists {} outputs but has {}", outputs.size(),
                context.outputs().size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    tensors[graph.checked(outputs[i])] = context.outputs()[i];
  }
}

}  // namespace minnow::mnn
