#include "backends/cpu/plain/plain_steps.h"

#include "backends/cpu/plain/plain_ops.h"
#include "kernels/table.h"

namespace minnow::cpu {
namespace {

// A step that passes `bound` to `body`, ahead of the invocation. The graph and the kernels' table
// outlive it.
template <typename Body, typename... Bound>
std::unique_ptr<Step> step_of(Body body, const Bound&... bound) {
  return make_step([body, &bound...](const Invocation& call) { body(bound..., call); });
}

template <typename T>
std::unique_ptr<Step> make_typed_step(const Node& node, const kernels::VectorKernels& vector) {
  if (const auto* op = node.as<op::Pad>()) return step_of(plain::pad, *op);
  if (node.as<op::GatherNd>() != nullptr) return step_of(plain::gather_nd);
  if (const auto* op = node.as<op::GatherElements>()) return step_of(plain::gather_elements, *op);
  if (const auto* op = node.as<op::ScatterNd>()) return step_of(plain::scatter_nd<T>, *op);
  if (const auto* op = node.as<op::ScatterElements>()) {
    return step_of(plain::scatter_elements<T>, *op);
  }
  if (node.as<op::NonZero>() != nullptr) return step_of(plain::non_zero<T>);
  if (node.as<op::Range>() != nullptr) return step_of(plain::range<T>);
  if (const auto* op = node.as<op::Reduce>()) return step_of(plain::reduce<T>, *op, vector);
  if (const auto* op = node.as<op::CumSum>()) return step_of(plain::cum_sum<T>, *op);
  if (const auto* op = node.as<op::TopK>()) return step_of(plain::top_k<T>, *op);
  if (const auto* op = node.as<op::Unfold>()) return step_of(plain::unfold, *op);
  if (const auto* op = node.as<op::Pool>()) return step_of(plain::pool, *op, vector);
  if (const auto* op = node.as<op::Resize>()) return step_of(plain::resize, *op);
  return nullptr;
}

}  // namespace

std::unique_ptr<Step> make_plain_step(const StepSource& source) {
  if (source.node.inputs.empty()) return nullptr;
  const kernels::VectorKernels& vector = kernels::choose(kernels::vector_table(), source.isa);
  return source.graph.values[source.node.inputs[0]].type == DType::kF32
             ? make_typed_step<float>(source.node, vector)
             : make_typed_step<int32_t>(source.node, vector);
}

}  // namespace minnow::cpu
