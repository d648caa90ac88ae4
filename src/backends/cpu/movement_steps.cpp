#include <cstring>

#include "backends/cpu/steps.h"
#include "backends/cpu/strided_loop.h"
#include "base/error.h"

namespace minnow::cpu {
namespace {

void copy_to_output(const Invocation& call, const float* first, const Strides& strides) {
  const Tensor& out = call.output();
  copy_strided(call.pool, out.shape(), first, strides, out.data, dense_strides(out));
}

void run_slice(const op::Slice& slice, const Invocation& call) {
  const int64_t extent = call.input().extents[slice.axis];
  const int64_t count = call.output().extents[slice.axis];
  const int64_t start = slice.start.evaluate(call.symbols);
  check_slice(start, count, slice.step, extent);
  Strides strides = dense_strides(call.input());
  const float* first = call.input().as() + start * strides[slice.axis];
  if (count > 1) strides[slice.axis] *= slice.step;
  copy_to_output(call, first, strides);
}

void run_transpose(const op::Transpose& transpose, const Invocation& call) {
  copy_to_output(call, call.input().as(), permuted_strides(call.input(), transpose.order));
}

void run_concat(const op::Concat& concat, const Invocation& call) {
  const Strides strides = dense_strides(call.output());
  float* target = call.output().as();
  for (const Tensor* part : call.inputs) {
    copy_strided(call.pool, part->shape(), part->data, dense_strides(*part), target, strides);
    target += part->extents[concat.axis] * strides[concat.axis];
  }
}

// `stored` is null unless the data is a constant.
void run_gather(const op::Gather& gather, const op::Constant* stored, const Invocation& call) {
  const Tensor& data = call.input(0);
  const Tensor& indices = call.input(1);
  const int64_t extent = data.extents[gather.axis];
  const int64_t width = data.count(gather.axis + 1, data.rank);
  const bool widens = stored != nullptr && storage_size(stored->storage) != sizeof(float);
  const auto* table = stored != nullptr ? stored->bytes.data() : data.as<const std::byte>();
  const int64_t stride = width * (widens ? storage_size(stored->storage) : 4);
  const auto copy_rows = [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t index = indices.as<int32_t>()[row % indices.elements];
      if (index < -extent || index >= extent) {
        throw Error(ErrorCode::kBadModel, "the index {} is outside an axis of {}", index, extent);
      }
      const int64_t source = row / indices.elements * extent + (index < 0 ? index + extent : index);
      float* target = call.output().as() + row * width;
      if (widens) {
        read_floats(stored->storage, table + source * stride, std::span(target, width));
      } else {
        std::memcpy(target, table + source * stride, stride);
      }
    }
  };
  call.pool.run_ranges(call.output().elements / width, kTileElements / width, copy_rows);
}

}  // namespace

const op::Constant* gathered_constant(const Graph& graph, const Node& node) {
  if (node.as<op::Gather>() == nullptr) return nullptr;
  const ValueId data = graph.underlying(node.inputs[0]);
  return data == graph.underlying(node.inputs[1]) ? nullptr : graph.made_by<op::Constant>(data);
}

std::unique_ptr<Step> make_movement_step(const StepSource& source) {
  const Node& node = source.node;
  if (const auto* slice = node.as<op::Slice>()) {
    return make_step([slice](const Invocation& call) { run_slice(*slice, call); });
  }
  if (const auto* transpose = node.as<op::Transpose>()) {
    return make_step([transpose](const Invocation& call) { run_transpose(*transpose, call); });
  }
  if (const auto* concat = node.as<op::Concat>()) {
    return make_step([concat](const Invocation& call) { run_concat(*concat, call); });
  }
  if (const auto* gather = node.as<op::Gather>()) {
    return make_step([gather, stored = gathered_constant(source.graph, node)](
                         const Invocation& call) { run_gather(*gather, stored, call); });
  }
  if (node.as<op::Broadcast>() != nullptr) {
    return make_step([](const Invocation& call) {
      copy_to_output(call, call.input().as(), broadcast_strides(call.input(), call.output()));
    });
  }
  return nullptr;
}

}  // namespace minnow::cpu
