#include "backends/gpu/runner.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/state.h"
#include "base/stopwatch.h"

namespace minnow::gpu {
namespace {

class GpuRunner final : public Runner {
 public:
  explicit GpuRunner(std::shared_ptr<const GpuExecutable> executable)
      : executable_(std::move(executable)),
        graph_(executable_->program().graph),
        list_(*executable_->layout().device),
        values_(executable_->program(), executable_->constants(), list_),
        outputs_(graph_.outputs.size()) {}

  void run(const Pass& pass) override {
    const StateLayout& layout = executable_->layout();
    values_.bind(pass);
    check_segments(pass.segments, [&](const State* state) {
      const auto* own = dynamic_cast<const GpuState*>(state);
      return own != nullptr && &own->layout() == &layout;
    });
    const auto held = layout.hold_pages();
    for (const Segment& segment : pass.segments) GpuState::of(segment).begin(segment);
    const int64_t submissions = list_.submissions();
    try {
      run_steps(pass);
    } catch (...) {
      list_.clear();
      values_.forget_constants();
      if (list_.submissions() != submissions && !layout.recurrent.empty()) {
        for (const Segment& segment : pass.segments) segment.state->rewind(0);
      }
      throw;
    }
    for (const Segment& segment : pass.segments) GpuState::of(segment).end(segment);
  }

  [[nodiscard]] std::span<const float> floats(int output) const override {
    return elements<float>(output, DType::kF32);
  }
  [[nodiscard]] std::span<const int32_t> ints(int output) const override {
    return elements<int32_t>(output, DType::kI32);
  }
  [[nodiscard]] std::span<const int64_t> shape(int output) const override {
    return values_[graph_.outputs.at(output).value].shape();
  }

  std::vector<StepTiming> profile(bool on) override {
    profiling_ = on;
    return std::exchange(timings_, {});
  }

 private:
  using BoundStep = GpuExecutable::BoundStep;

  // An output comes back with its pass if it was read the last time, and otherwise when it is read.
  struct Output {
    bool was_read = true;
  };

  void run_steps(const Pass& pass) {
    for (const BoundStep& step : executable_->steps()) {
      check_cancel(pass.cancel);
      const Node& node = graph_.nodes[step.node];
      const auto is_empty = [&](ValueId value) { return values_[value].elements == 0; };
      if (!node.outputs.empty() && std::ranges::all_of(node.outputs, is_empty)) continue;
      try {
        profiling_ ? time_step(step, pass) : run_step(step, pass);
      } catch (const Error& error) {
        throw error.within(node.name);
      }
      list_.submit_if_large();
    }
    // Logits are large, and a greedy reply never looks at them.
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const ValueId value = graph_.outputs[i].value;
      if (values_[value].elements > 0 && std::exchange(outputs_[i].was_read, false)) {
        values_.fetch(value);
      }
    }
    list_.submit();
  }

  void run_step(const BoundStep& step, const Pass& pass) {
    const Node& node = graph_.nodes[step.node];
    if (step.on_device) return step.on_device({node, values_, list_, pass.segments});

    bool waits = false;
    for (const ValueId input : node.inputs) waits = values_.fetch(input) || waits;
    if (waits) list_.submit();
    if (!step.on_host) return values_.read_symbols(step.node);

    operands_.clear();
    for (const ValueId input : node.inputs) operands_.push_back(&values_[input]);
    for (const ValueId output : node.outputs) operands_.push_back(&values_[output]);
    const std::span<const Tensor* const> operands = operands_;
    const FlushSubnormals flush;
    const cpu::Turn turn(list_.device().workers());
    step.on_host->run({operands.first(node.inputs.size()), operands.last(node.outputs.size()),
                       values_.symbols(), pass.segments, turn.pool(), host_scratch_});
  }

  // Each step is then a submission of its own, whose cost the time includes.
  void time_step(const BoundStep& step, const Pass& pass) {
    const Stopwatch stopwatch;
    run_step(step, pass);
    list_.submit();
    const std::string kind = kind_of_step(graph_.nodes[step.node]);
    auto timing = std::ranges::find(timings_, kind, &StepTiming::op);
    if (timing == timings_.end()) timing = timings_.insert(timing, {kind});
    ++timing->calls;
    timing->seconds += stopwatch.seconds();
  }

  template <typename T>
  [[nodiscard]] std::span<const T> elements(int output, DType type) const {
    const ValueId value = graph_.outputs.at(output).value;
    MINNOW_ASSERT(graph_.values[value].type == type);
    outputs_[output].was_read = true;
    values_.fetch_now(value);
    return std::span(values_[value].as<const T>(), values_[value].elements);
  }

  std::shared_ptr<const GpuExecutable> executable_;
  const Graph& graph_;
  LaunchList list_;
  mutable Values values_;  // Reading an output may fetch it.
  mutable std::vector<Output> outputs_;
  std::vector<const Tensor*> operands_;
  AlignedBuffer host_scratch_;
  bool profiling_ = false;
  std::vector<StepTiming> timings_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(std::shared_ptr<const GpuExecutable> executable) {
  return std::make_unique<GpuRunner>(std::move(executable));
}

}  // namespace minnow::gpu
