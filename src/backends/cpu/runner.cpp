#include "backends/cpu/runner.h"

#include <algorithm>

#include "backends/cpu/tensor_table.h"
#include "base/stopwatch.h"
#include "runtime/segment_checks.h"

namespace minnow::cpu {
namespace {

// A token with its drafts, or a few conversations' tokens.
bool is_decoding(const Pass& pass) {
  constexpr int64_t kMaxDecodingRows = 16;
  int64_t rows = 0;
  for (const Segment& segment : pass.segments) rows += segment.rows;
  return rows >= 1 && rows <= kMaxDecodingRows;
}

class CpuRunner final : public Runner {
 public:
  explicit CpuRunner(std::shared_ptr<const CpuExecutable> executable)
      : executable_(std::move(executable)),
        graph_(executable_->program().graph),
        tensors_(executable_->program(), executable_->constants()) {
    for (const int index : executable_->program().steps) {
      Call& call = calls_.emplace_back(Call{index, executable_->step(index)});
      for (const ValueId input : graph_.nodes[index].inputs)
        call.inputs.push_back(&tensors_[input]);
      for (const ValueId out : graph_.nodes[index].outputs) call.outputs.push_back(&tensors_[out]);
    }
  }

  void run(const Pass& pass) override {
    const FlushSubnormals flush;
    decoding_ = is_decoding(pass);
    tensors_.bind(pass);
    begin_pass(executable_->state_layout(), pass.segments);
    try {
      Turn turn(executable_->workers());
      for (Call& call : calls_) {
        turn.give_way();
        check_cancel(pass.cancel);
        if (profiling_) {
          const Stopwatch stopwatch;
          call.count += run_call(call, pass, turn) ? 1 : 0;
          call.seconds += stopwatch.seconds();
        } else {
          run_call(call, pass, turn);
        }
      }
    } catch (...) {
      abandon_pass(pass.segments);
      throw;
    }
    end_pass(pass.segments);
  }

  [[nodiscard]] std::span<const float> floats(int output) const override {
    return elements<float>(output, DType::kF32);
  }
  [[nodiscard]] std::span<const int32_t> ints(int output) const override {
    return elements<int32_t>(output, DType::kI32);
  }
  [[nodiscard]] std::span<const int64_t> shape(int output) const override {
    return tensors_[graph_.outputs.at(output).value].shape();
  }

  std::vector<StepTiming> profile(bool on) override {
    profiling_ = on;
    std::vector<StepTiming> totals;
    for (Call& call : calls_) {
      if (call.count == 0) continue;
      const std::string kind = kind_of_step(graph_.nodes[call.node]);
      auto total = std::ranges::find(totals, kind, &StepTiming::op);
      if (total == totals.end()) total = totals.insert(total, {kind});
      total->calls += std::exchange(call.count, 0);
      total->seconds += std::exchange(call.seconds, 0);
    }
    return totals;
  }

 private:
  struct Call {
    int node = 0;
    const Step* step = nullptr;
    std::vector<const Tensor*> inputs;
    std::vector<const Tensor*> outputs;
    int64_t count = 0;
    double seconds = 0;
  };

  // Returns whether there was anything to do.
  bool run_call(const Call& call, const Pass& pass, Turn& turn) {
    if (call.step == nullptr) {
      tensors_.read_symbols(call.node);
      return true;
    }
    if (std::ranges::all_of(call.outputs, [](const Tensor* out) { return out->elements == 0; })) {
      return false;
    }
    try {
      call.step->run({call.inputs, call.outputs, tensors_.symbols(), pass.segments,
                      turn.pool(decoding_), scratch_, &turn});
    } catch (const Error& error) {
      throw error.within(graph_.nodes[call.node].name);
    }
    return true;
  }

  template <typename T>
  [[nodiscard]] std::span<const T> elements(int output, DType type) const {
    const ValueId value = graph_.outputs.at(output).value;
    MINNOW_ASSERT(graph_.values[value].type == type);
    return std::span(tensors_[value].as<const T>(), tensors_[value].elements);
  }

  std::shared_ptr<const CpuExecutable> executable_;
  const Graph& graph_;
  TensorTable tensors_;
  std::vector<Call> calls_;
  AlignedBuffer scratch_;
  bool profiling_ = false;
  bool decoding_ = false;
};

}  // namespace

std::unique_ptr<Runner> make_runner(std::shared_ptr<const CpuExecutable> executable) {
  return std::make_unique<CpuRunner>(std::move(executable));
}

}  // namespace minnow::cpu
