#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kLeastWideRow = 512;
constexpr int kMostRowThreads = 1024;

int64_t row_count(const Call& call) { return call.input().elements / call.input().last_extent(); }

// Of a work-group that goes over its row so many times.
int64_t row_work(const Call& call, int64_t passes) {
  return call.input().last_extent() * passes * kElementWork;
}

void run_softmax(const op::Softmax& /*softmax*/, const Call& call) {
  call.list.launch({"softmax"}, row_count(call), RowParameters{.width = call.input().last_extent()},
                   {{call.read()}, {call.write()}}, row_work(call, 3));
}

void run_rope(const op::Rope& rope, const Call& call) {
  const RopeParameters parameters{.count = call.output().elements,
                                  .heads = call.input().extents[1],
                                  .size = call.input().extents[2],
                                  .rotation = {call.input(1).last_extent(), rope.interleaved}};
  call.list.sweep({"rope"}, parameters,
                  {{call.read(0), nullptr, call.read(1), call.read(2)}, {call.write()}});
}

void run_top(const op::TopK& top, const Call& call) {
  const TopParameters parameters{.width = call.input().last_extent(),
                                 .wanted = call.output().last_extent(),
                                 .largest = top.largest};
  Kernel kernel{
      "top", {}, parameters.width.value >= 16 * kMostRowThreads ? kMostRowThreads : kThreads};
  while (kernel.threads > kThreads && !call.list.device().allows(kernel)) kernel.threads /= 2;
  call.list.launch(kernel, row_count(call), parameters,
                   {{call.read()}, {call.write(0), call.write(1)}},
                   row_work(call, parameters.wanted.value));
}

int reduction_code(ReduceFn fn) {
  switch (fn) {
    case ReduceFn::kSum: return kReduceSum;
    case ReduceFn::kMean: return kReduceMean;
    case ReduceFn::kMax: return kReduceMax;
    case ReduceFn::kMin: return kReduceMin;
    default: return kReduceProduct;
  }
}

void run_reduce(const op::Reduce& reduce, const Call& call) {
  const Tensor& in = call.input();
  const AxisParameters parameters{.count = call.output().elements,
                                  .extent = in.extents[reduce.axis],
                                  .inner = in.count(reduce.axis + 1, in.rank)};
  call.list.sweep({"reduce", {reduction_code(reduce.fn)}}, parameters,
                  {{call.read()}, {call.write()}}, parameters.extent.value);
}

}  // namespace

Step make_row_step(const StepSource& source) {
  const auto* norm = source.node.as<op::Norm>();
  if (norm == nullptr) return step_for(source.node, run_softmax, run_rope, run_reduce, run_top);
  return [norm, gain = source.uploads.upload(norm->gain),
          bias = source.uploads.upload(norm->bias)](const Call& call) {
    const RowParameters parameters{.width = call.input().last_extent(),
                                   .has_gain = gain != nullptr,
                                   .has_bias = bias != nullptr,
                                   .epsilon = norm->epsilon};
    const bool is_wide = parameters.width.value >= kLeastWideRow;
    Kernel kernel{"norm", {norm->rms ? 0 : 1, is_wide ? 8 : 2}, is_wide ? kWideThreads : kThreads};
    if (!call.list.device().allows(kernel)) kernel.threads = kThreads;
    call.list.launch(kernel, row_count(call), parameters,
                     {{call.read(), gain, bias}, {call.write()}}, row_work(call, 2));
  };
}

}  // namespace minnow::gpu
