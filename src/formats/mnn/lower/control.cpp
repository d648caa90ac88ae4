// The ops that call subgraphs. Each call is lowered in place; experts.cpp has the exception.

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
    results = call_subgraph(c, body, state);
    std::copy_n(results.begin(), kept, state.begin() + 1);
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[kept + i].value);
  }
  for (size_t i = 2; i < state.size(); ++i) c.add_output(state[i].value, state[i].format);
  for (size_t i = 0; i < scanned.size() && !results.empty(); ++i) {
    c.add_output(stack(c.builder, scanned[i], 0), results[kept + i].format);
  }
}

}  // namespace

std::vector<Operand> call_subgraph(const OpContext& context, const schema::SubGraph& graph,
                                   const std::vector<Operand>& arguments) {
  const std::vector<int> inputs = copy_of(graph.inputs());
  if (inputs.size() != arguments.size() || size_of(graph.outputs()) == 0) {
    throw Error(ErrorCode::kBadModel, "the subgraph '{}' has {} inputs, not {}, or no output",
                text_of(graph.name()), inputs.size(), arguments.size());
  }
  std::map<int, Operand> given;
  for (size_t i = 0; i < inputs.size(); ++i) given[inputs[i]] = arguments[i];
  return context.importer.run_subgraph(OpList(graph), given, copy_of(graph.outputs()));
}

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
