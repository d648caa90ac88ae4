#include "backends/gpu/state.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

void run_recurrent_op(size_t number, const Call& call) {
  check_segment_rows(call.segments, call.input().extents[0]);
  Bound tensors;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) tensors.inputs[i] = call.read(i);
  tensors.outputs[0] = call.write();
  int64_t first_row = 0;
  for (const Segment& segment : call.segments) {
    GpuState::of(segment).run_recurrent(number, segment, first_row, tensors, call.list);
    first_row += segment.rows;
  }
}

}  // namespace

Step make_recurrent_step(const StepSource& source) {
  const StateLayout& layout = source.layout;
  if (!is_recurrent(*source.node.op)) return nullptr;
  return [number = layout.recurrent_numbers.at(source.node.outputs[0])](const Call& call) {
    run_recurrent_op(number, call);
  };
}

}  // namespace minnow::gpu
