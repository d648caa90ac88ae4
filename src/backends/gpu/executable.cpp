#include "backends/gpu/executable.h"

#include "backends/cpu/executable.h"
#include "backends/cpu/experts/experts_steps.h"
#include "backends/gpu/runner.h"
#include "backends/gpu/state.h"

namespace minnow::gpu {
namespace {

int64_t weight_bytes(const Node& node) {
  int64_t bytes = 0;
  if (const auto* conv = node.as<op::Conv2d>()) bytes = conv->filter.weight->stored_bytes();
  if (const auto* linear = node.as<op::Linear>()) {
    for (const Projection& part : linear->parts) bytes += part.weight->stored_bytes();
  }
  return bytes;
}

Step bind_to_kernels(const StepSource& source) {
  for (const auto make : {make_product_step, make_attention_step, make_recurrent_step,
                          make_row_step, make_movement_step}) {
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
  Progress progress{.task = "Uploading weights", .in_bytes = true};
  for (const Node& node : graph.nodes)
    progress.total += options.stream_weights ? 0 : weight_bytes(node);
  // Drivers that share the host's memory grant more than there is, and the process is killed later.
  if (progress.total > device->info().memory_bytes) {
    throw Error(ErrorCode::kOutOfMemory, "the weights take {} MB, but {} has {} MB; use the CPU",
                progress.total / 1'000'000, device->info().name,
                device->info().memory_bytes / 1'000'000);
  }

  // Experts stay on the host, where those that no token chooses take no memory.
  ThreadPool packers(device->workers().size());
  auto experts = cpu::make_experts_steps(graph, default_isa(), options, packers);

  LaunchList uploads(*device);
  layout_ = std::make_shared<StateLayout>(std::move(device), graph, options.cache_type, uploads);
  for (const int index : program_.steps) {
    const Node& node = graph.nodes[index];
    if (folds.folded.contains(&node)) continue;
    BoundStep& step = steps_.emplace_back(BoundStep{index});
    if (has_kernels(graph, node)) {
      step.on_device = bind_to_kernels({graph, node, *layout_, folds, options, uploads});
    } else if (experts[index]) {
      step.on_host = std::move(experts[index]);
    } else if (node.as<op::ReadSymbols>() == nullptr) {
      step.on_host = cpu::make_stateless_step({graph, node, default_isa(), options.precision});
    }
    if (progress.total > 0 && weight_bytes(node) > 0) {
      progress.done += weight_bytes(node);
      options.monitor.report(progress);
    }
  }
  uploads.submit();
}

std::unique_ptr<State> GpuExecutable::new_state() const {
  return std::make_unique<GpuState>(layout_);
}

std::unique_ptr<Runner> GpuExecutable::new_runner() const {
  return make_runner(shared_from_this());
}

}  // namespace minnow::gpu
