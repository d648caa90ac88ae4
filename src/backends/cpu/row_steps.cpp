#include "backends/cpu/steps.h"
#include "backends/cpu/strided_loop.h"
#include "kernels/table.h"
#include "kernels/vector.h"

namespace minnow::cpu {
namespace {

// Calls `visit(row, x, out)` for each run of `width` elements, on all threads.
template <typename Visit>
void for_each_row(const Invocation& call, int64_t width, const Visit& visit) {
  const auto visit_rows = [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t row = begin; row < end; ++row) {
      visit(row, call.input().as() + row * width, call.output().as() + row * width);
    }
  };
  call.pool.run_ranges(call.output().elements / width, kTileElements / width, visit_rows);
}

const float* data_or_null(const std::vector<float>& values) {
  return values.empty() ? nullptr : values.data();
}

}  // namespace

std::unique_ptr<Step> make_row_step(const StepSource& source) {
  const auto* vector = &kernels::choose(kernels::vector_table(), source.isa);
  if (const auto* norm = source.node.as<op::Norm>()) {
    return make_step([vector, norm](const Invocation& call) {
      const int64_t width = call.input().last_extent();
      for_each_row(call, width, [&](int64_t /*row*/, const float* x, float* out) {
        vector->norm(x, data_or_null(norm->gain), data_or_null(norm->bias), norm->rms,
                     norm->epsilon, out, width);
      });
    });
  }
  if (source.node.as<op::Softmax>() != nullptr) {
    return make_step([vector](const Invocation& call) {
      const int64_t width = call.input().last_extent();
      for_each_row(call, width, [&](int64_t /*row*/, const float* x, float* out) {
        vector->softmax(x, out, width);
      });
    });
  }
  if (const auto* rope = source.node.as<op::Rope>()) {
    return make_step([vector, rope](const Invocation& call) {
      const int64_t heads = call.input().extents[1];
      const int64_t size = call.input().extents[2];
      const int64_t rotated = call.input(1).last_extent();
      for_each_row(call, heads * size, [&](int64_t row, const float* x, float* out) {
        vector->rope(x, call.input(1).as() + row * rotated, call.input(2).as() + row * rotated,
                     heads, size, rotated, rope->interleaved, out);
      });
    });
  }
  return nullptr;
}

}  // namespace minnow::cpu
