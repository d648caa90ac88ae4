#include "backends/cpu/executable.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/experts/experts_steps.h"
#include "backends/cpu/linear/linear_steps.h"
#include "backends/cpu/plain/plain_steps.h"
#include "backends/cpu/runner.h"
#include "backends/cpu/steps.h"

namespace minnow::cpu {
namespace {

AlignedBuffer widen(const Graph& graph, const Node& node) {
  const int64_t count = graph.values[node.outputs[0]].elements().constant();
  AlignedBuffer buffer(count * sizeof(float));
  if (const auto* ints = node.as<op::Ints>()) {
    std::ranges::transform(ints->elements, buffer.as<int32_t>(), [](const Dim& element) {
      return static_cast<int32_t>(element.constant());
    });
    return buffer;
  }
  const op::Constant& constant = *node.as<op::Constant>();
  if (constant.storage == Storage::kI32) {
    std::memcpy(buffer.data(), constant.bytes.data(), constant.bytes.size());
  } else {
    read_floats(constant.storage, constant.bytes.data(), std::span(buffer.as<float>(), count));
  }
  constant.bytes.release();
  return buffer;
}

}  // namespace

CpuExecutable::CpuExecutable(Program program, const LoadOptions& options, Isa isa,
                             std::shared_ptr<Workers> workers)
    : program_(std::move(program)),
      workers_(std::move(workers)),
      state_layout_(plan_state(program_.graph, isa, options.cache_type)) {
  const Graph& graph = program_.graph;
  constants_ = widen_constants(program_);
  // Packing can take seconds, so it has threads of its own rather than stalling other models'
  // passes.
  ThreadPool packers(workers_->size());
  const bool decodes =
      std::ranges::any_of(graph.nodes, [](const Node& node) { return is_stateful(*node.op); });
  steps_ = make_linear_steps(graph, isa, options, decodes, packers);
  auto experts = make_experts_steps(graph, isa, options, packers);
  for (const int index : program_.steps) {
    const Node& node = graph.nodes[index];
    if (experts[index]) steps_[index] = std::move(experts[index]);
    if (steps_[index] == nullptr && node.as<op::ReadSymbols>() == nullptr) {
      steps_[index] = bind({graph, node, isa, options.precision, options.many_rows});
    }
  }
}

std::vector<AlignedBuffer> widen_constants(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<AlignedBuffer> constants(graph.nodes.size());
  const auto need = [&](ValueId value) {
    const auto [kind, index] = program.placements[value];
    if (kind == Placement::Kind::kConstant && constants[index].data() == nullptr) {
      constants[index] = widen(graph, graph.nodes[index]);
    }
  };
  for (const int index : program.steps) {
    const Node& node = graph.nodes[index];
    // An embedding table can take gigabytes, and stays in its file.
    const int skipped = gathered_constant(graph, node) != nullptr ? 1 : 0;
    std::for_each(node.inputs.begin() + skipped, node.inputs.end(), need);
  }
  for (const Port& port : graph.outputs) need(port.value);
  return constants;
}

std::unique_ptr<Step> make_stateless_step(const StepSource& source) {
  for (const auto make : {make_elementwise_step, make_row_step, make_movement_step,
                          make_source_step, make_product_step, make_plain_step}) {
    if (auto step = make(source)) return step;
  }
  throw Error(ErrorCode::kUnsupported, "the CPU back end cannot run the {} op of '{}'",
              name_of(*source.node.op), source.node.name);
}

std::unique_ptr<Step> CpuExecutable::bind(const StepSource& source) const {
  if (auto step = make_sequence_step(source, *state_layout_)) return step;
  return make_stateless_step(source);
}

std::unique_ptr<State> CpuExecutable::new_state() const { return make_state(state_layout_); }

std::unique_ptr<Runner> CpuExecutable::new_runner() const {
  return make_runner(shared_from_this());
}

}  // namespace minnow::cpu
