// The ops that call subgraphs. Each call is lowered in place.

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"

namespace minnow::mnn {
namespace {

// Whether a scalar is positive, which must be the same at every size.
bool decide(const GraphBuilder& builder, ValueId condition) {
  const auto known = builder.known_ints(condition);
  if (known && known->size() == 1) {
    const Interval bounds = known->front().bounds();
    if (bounds.low > 0 || bounds.high <= 0) return bounds.low > 0;
  }
  throw Error(ErrorCode::kUnsupported, "its condition must be known when the model is loaded");
}

// Passes the arguments to the subgraph's inputs in order, and returns all its outputs.
std::vector<Operand> call(const OpContext& c, const schema::SubGraph& graph,
                          const std::vector<Operand>& arguments) {
  const std::vector<int> inputs = copy_of(graph.inputs());
  if (inputs.size() != arguments.size() || size_of(graph.outputs()) == 0) {
    throw Error(ErrorCode::kBadModel, "the subgraph '{}' has {} inputs, not {}, or no output",
                text_of(graph.name()), inputs.size(), arguments.size());
  }
  std::map<int, Operand> given;
  for (size_t i = 0; i < inputs.size(); ++i) given[inputs[i]] = arguments[i];
  return c.importer.run_subgraph(OpList(graph), given, copy_of(graph.outputs()));
}

void lower_if(OpContext& c) {
  const auto& table = c.parameters<schema::If>();
  const bool holds = decide(c.builder, c.input());
  const auto& branch =
      c.importer.subgraph(text_of(holds ? table.then_graph() : table.else_graph()));
  const OpList graph(branch);
  std::map<int, Operand> given;
  int input = 0;
  for (const schema::Names* aliases : items_of(table.input_aliases())) {
    for (const auto* name : items_of(aliases->names())) {
      const int tensor = graph.find_tensor(text_of(name));
      if (tensor >= 0) given[tensor] = c.operand(input);
    }
    ++input;
  }
  std::vector<int> wanted;
  for (const schema::Names* aliases : items_of(table.output_aliases())) {
    const auto names = items_of(aliases->names());
    wanted.push_back(names.size() == 2 ? graph.find_tensor(text_of(names[holds ? 0 : 1])) : -1);
  }
  if (wanted.empty()) wanted = copy_of(branch.outputs());
  for (const Operand& result : c.importer.run_subgraph(graph, given, wanted)) {
    c.add_output(result.value, result.format);
  }
}

// ONNX's Loop. The body takes (step, condition, carried...) and gives (condition, carried...,
// scanned...); the op gives the last carried values and a stack of each scanned one.
void lower_while(OpContext& c) {
  const auto* table = c.op.parameters_as_While();
  if (table == nullptr || table->condition_graph() != nullptr) {
    throw Error(ErrorCode::kUnsupported, "only the loops of ONNX models are supported");
  }
  const schema::SubGraph& body = c.importer.subgraph(text_of(table->body_graph()));
  const int trips = c.constant_int(0);
  std::vector<Operand> state{c.operand(0), c.operand(1)};
  for (int i = 2; i < c.input_count(); ++i) state.push_back(c.operand(i));
  const int kept = c.input_count() - 1;  // The condition and the carried values.
  if (size_of(body.outputs()) < kept) {
    throw Error(ErrorCode::kBadModel, "its body has fewer than {} outputs", kept);
  }
  std::vector<std::vector<ValueId>> scanned(size_of(body.outputs()) - kept);
  std::vector<Operand> results;
  for (int step = 0; step < trips && decide(c.builder, state[1].value); ++step) {
    state[0] = {c.builder.ints({step}, {})};
    results = call(c, body, state);
    std::copy_n(results.begin(), kept, state.begin() + 1);
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[kept + i].value);
  }
  for (size_t i = 2; i < state.size(); ++i) c.add_output(state[i].value, state[i].format);
  for (size_t i = 0; i < scanned.size() && !results.empty(); ++i) {
    c.add_output(stack(c.builder, scanned[i], 0), results[kept + i].format);
  }
}

int integer_attribute(const OpContext& c, std::string_view key) {
  for (const schema::Attribute* attribute : items_of(c.parameters<schema::Extra>().attributes())) {
    if (text_of(attribute->key()) == key) return attribute->integer();
  }
  throw Error(ErrorCode::kBadModel, "its attribute '{}' is missing", key);
}

// Each expert runs on only the rows routed to it, and adds its weighted results to theirs.
void lower_experts(OpContext& c) {
  GraphBuilder& builder = c.builder;
  const int64_t experts = positive(integer_attribute(c, "num_experts"), "expert count");
  const int layer = integer_attribute(c, "layer_id");
  const Dim width = builder.extent(c.input(0), -1);
  const ValueId hidden = builder.reshape(c.input(0), {-1, width});
  const Shape routes{builder.extent(hidden, 0), builder.extent(c.input(2), -1)};
  const ValueId weights = builder.reshape(c.input(1), routes);
  const ValueId choices = builder.reshape(c.input(2), routes);
  ValueId sum = builder.broadcast(builder.scalar(0), builder.shape(hidden));
  for (int64_t expert = 0; expert < experts; ++expert) {
    const auto& graph = c.importer.subgraph(fmt::format("/expert/{}_{}", layer, expert));
    const ValueId places =
        builder.non_zero(builder.binary(BinaryFn::kEqual, choices, builder.ints({expert}, {})));
    const Dim count = builder.extent(places, 0);
    const ValueId rows = builder.slice(places, 1, 0, 1);
    const Operand routed{builder.gather_nd(hidden, rows), c.operand().format};
    const ValueId result = builder.reshape(call(c, graph, {routed})[0].value, {count, width});
    const ValueId weight = builder.reshape(builder.gather_nd(weights, places), {count, 1});
    sum = builder.scatter_nd(sum, rows, builder.mul(result, weight), BinaryFn::kAdd);
  }
  c.add_output(sum);
}

}  // namespace

Lowering find_control_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case If: return lower_if;
    case While: return lower_while;
    case MoE: return lower_experts;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
