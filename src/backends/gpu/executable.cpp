#include "backends/gpu/executable.h"

#include "backends/cpu/executable.h"
#include "backends/cpu/experts/experts_steps.h"
#include "backends/gpu/runner.h"
#include "backends/gpu/state.h"

namespace minnow::gpu {
namespace {

Step bind_to_kernels(const StepSource& source) {
  for (const auto make : {make_product_step, make_experts_step, make_attention_step,
                          make_recurrent_step, make_row_step, make_movement_step}) {
    if (Step step = make(source)) return step;
  }
  return make_map_step(source);
}

}  // namespace

GpuExecutable::GpuExecutable(Program program, const LoadOptions& options,
                             std::shared_ptr<Device> device)
    : program_(std::move(program)), constants_(cpu::widen_constants(program_)) {
  const Folds folds = plan_folds(program_, device->max_buffer_bytes());
  const Graph& graph = program_.graph;
  std::vector<std::unique_ptr<cpu::Step>> experts(graph.nodes.size());
  if (!takes_experts(*device, graph)) {
    ThreadPool packers(device->workers().size());
    experts = cpu::make_experts_steps(graph, default_isa(), options, packers);
  }

  LaunchList uploads(*device);
  WeightLoader weights(*device, options);
  layout_ = std::make_shared<StateLayout>(std::move(device), graph, options.cache_type, uploads);
  for (const int index : program_.steps) {
    const Node& node = graph.nodes[index];
    if (folds.folded.contains(&node)) continue;
    BoundStep& step = steps_.emplace_back(BoundStep{index});
    if (has_kernels(uploads.device(), graph, node)) {
      step.on_device = bind_to_kernels({graph, node, *layout_, folds, options, weights, uploads});
    } else if (experts[index]) {
      step.on_host = std::move(experts[index]);
    } else if (node.as<op::ReadSymbols>() == nullptr) {
      step.on_host = cpu::make_stateless_step({graph, node, default_isa(), options.precision});
    }
  }
  weights.load(uploads);
  uploads.submit();
}

std::unique_ptr<State> GpuExecutable::new_state() const {
  return std::make_unique<GpuState>(layout_);
}

std::unique_ptr<Runner> GpuExecutable::new_runner() const {
  return make_runner(shared_from_this());
}

}  // namespace minnow::gpu
