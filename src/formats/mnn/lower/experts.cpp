// MNN's mixture of experts: one op, which calls the subgraph "/expert/LAYER_NUMBER" of each expert.
//
// Exporters give every expert the same ops. So only the first is lowered, to learn its form, and
// the others are only compared with it and asked where their weights lie. Experts that op::Experts
// cannot express are spelled out one after another.

#include <algorithm>

#include "formats/mnn/later_fields.h"
#include "formats/mnn/lower/expert_form.h"
#include "formats/mnn/lower/lowering.h"
#include "formats/mnn/same_ops.h"
#include "formats/mnn/stored_data.h"

namespace minnow::mnn {
namespace {

struct Mixture {
  std::vector<const schema::SubGraph*> graphs;
  Operand x;        // [rows, width]
  ValueId weights;  // [rows, chosen]
  ValueId choices;
};

int integer_attribute(const OpContext& c, std::string_view key) {
  for (const schema::Attribute* attribute : items_of(c.parameters<schema::Extra>().attributes())) {
    if (text_of(attribute->key()) == key) return attribute->integer();
  }
  throw Error(ErrorCode::kBadModel, "its attribute '{}' is missing", key);
}

// The places, in the subgraph's list, of the needed ops that have matrices.
std::vector<int> find_layer_ops(const schema::SubGraph& graph) {
  const OpList list(graph);
  std::vector<int> places;
  for (const schema::Op* op : list.needed_for(copy_of(graph.outputs()))) {
    if (op->type() == schema::OpType::Convolution || op->type() == schema::OpType::FusedLinear) {
      places.push_back(static_cast<int>(std::ranges::find(list.ops(), op) - list.ops().begin()));
    }
  }
  return places;
}

// The matrices of the ops at `places`, in order. They stay in their file.
std::vector<Projection> locate_matrices(const Container& file, const schema::SubGraph& graph,
                                        std::span<const int> places) {
  std::vector<Projection> matrices;
  for (const int place : places) {
    const schema::Op& op = *graph.ops()->Get(place);
    try {
      refuse_later_fields(op, file.graph());
      const auto* fused = op.parameters_as_FusedLinear();
      for (const schema::Convolution* layer : fused != nullptr
                                                  ? items_of(fused->parts())
                                                  : std::vector{op.parameters_as_Convolution()}) {
        const StoredFilter filter(file, *layer, std::string(text_of(op.name())));
        matrices.push_back(filter.with_rows(layer->common()->output_count()));
      }
    } catch (const Error& error) {
      throw error.within(text_of(op.name()));
    }
  }
  return matrices;
}

std::optional<op::Experts> as_one_op(const OpContext& c, const Mixture& mixture) {
  const schema::SubGraph& first = *mixture.graphs[0];
  const auto is_like_first = [&](const schema::SubGraph* graph) {
    return have_same_ops(first, *graph);
  };
  if (!std::ranges::all_of(mixture.graphs, is_like_first)) return std::nullopt;
  const std::vector<int> places = find_layer_ops(first);
  const auto has_stored_weights = [&](int place) {
    return size_of(first.ops()->Get(place)->inputs()) == 1;
  };
  if (places.empty() || !std::ranges::all_of(places, has_stored_weights)) return std::nullopt;

  // Nothing reads these nodes, so they go when the graph is finished.
  const size_t first_node = c.builder.graph().nodes.size();
  const ValueId result = call_subgraph(c, first, {mixture.x})[0].value;
  std::optional<ExpertForm> form =
      find_expert_form(c.builder.graph(), first_node, mixture.x.value, result);
  if (!form) return std::nullopt;

  op::Experts op{.activation = std::move(form->activation)};
  for (const schema::SubGraph* graph : mixture.graphs) {
    c.importer.count_unrolled(form->matrices);
    std::vector<Projection> matrices = locate_matrices(c.importer.file(), *graph, places);
    if (std::ssize(matrices) != form->matrices) return std::nullopt;
    Expert& expert = op.experts.emplace_back(Expert{.outer = std::move(matrices[form->outer])});
    for (const int number : form->inner) expert.inner.push_back(std::move(matrices[number]));
  }
  return op;
}

// Each expert runs on only the rows routed to it, and adds its weighted results to theirs.
ValueId spell_out(const OpContext& c, const Mixture& mixture) {
  GraphBuilder& builder = c.builder;
  const ValueId x = mixture.x.value;
  ValueId sum = builder.broadcast(builder.scalar(0), builder.shape(x));
  for (int64_t expert = 0; expert < std::ssize(mixture.graphs); ++expert) {
    const ValueId places = builder.non_zero(
        builder.binary(BinaryFn::kEqual, mixture.choices, builder.ints({expert}, {})));
    const Dim count = builder.extent(places, 0);
    const ValueId rows = builder.slice(places, 1, 0, 1);
    const Operand routed{builder.gather_nd(x, rows), mixture.x.format};
    const ValueId result =
        builder.reshape(call_subgraph(c, *mixture.graphs[expert], {routed})[0].value,
                        {count, builder.extent(x, 1)});
    const ValueId weight = builder.reshape(builder.gather_nd(mixture.weights, places), {count, 1});
    sum = builder.scatter_nd(sum, rows, builder.mul(result, weight), BinaryFn::kAdd);
  }
  return sum;
}

}  // namespace

void lower_experts(OpContext& context) {
  GraphBuilder& builder = context.builder;
  const ValueId x = builder.reshape(context.input(0), {-1, builder.extent(context.input(0), -1)});
  const Shape routes{builder.extent(x, 0), builder.extent(context.input(2), -1)};
  Mixture mixture{.x = {x, context.operand().format},
                  .weights = builder.reshape(context.input(1), routes),
                  .choices = builder.reshape(context.input(2), routes)};
  const int64_t count = positive(integer_attribute(context, "num_experts"), "expert count");
  const int layer = integer_attribute(context, "layer_id");
  for (int64_t expert = 0; expert < count; ++expert) {
    mixture.graphs.push_back(
        &context.importer.subgraph(fmt::format("/expert/{}_{}", layer, expert)));
  }
  std::optional<op::Experts> op = as_one_op(context, mixture);
  if (!op) return context.add_output(spell_out(context, mixture));
  builder.set_name(std::string(text_of(context.op.name())));
  context.add_output(builder.experts(x, mixture.weights, mixture.choices, *std::move(op)));
}

}  // namespace minnow::mnn
