#include "backends/cpu/linear/matmul_step.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/linear/panels.h"
#include "backends/cpu/linear/tiling.h"

namespace minnow::cpu {
namespace {

using kernels::kPanelColumns;
using kernels::kStripColumns;

// The matrix of `operand` that goes with matrix number `batch` of `out`.
const float* matrix_of(const Tensor& operand, const Tensor& out, int64_t batch) {
  int64_t offset = 0;
  int64_t stride = operand.count(operand.rank - 2, operand.rank);
  for (int axis = out.rank - 3; axis >= 0; --axis) {
    if (operand.extents[axis] != 1) offset += batch % out.extents[axis] * stride;
    batch /= out.extents[axis];
    stride *= operand.extents[axis];
  }
  return operand.as<const float>() + offset;
}

// Copies some columns of `b` [depth, width] into panels, padded with zeros.
void copy_panels(const float* b, int64_t depth, int64_t width, Range columns, float* panels) {
  for (int64_t k = 0; k < depth; ++k) {
    if (k + kRowsAhead < depth)
      prefetch_floats(b + (k + kRowsAhead) * width + columns.first, columns.count);
    for (int64_t column = 0; column < columns.count; column += kPanelColumns) {
      const float* from = b + k * width + columns.first + column;
      float* to = panels + column * depth + k * kPanelColumns;
      if (column + kPanelColumns <= columns.count) {
        std::memcpy(to, from, kPanelColumns * sizeof(float));
      } else {
        std::fill(std::copy_n(from, columns.count - column, to), to + kPanelColumns, 0.0F);
      }
    }
  }
}

void multiply(const kernels::MatmulKernels& matmul, const Invocation& call) {
  const Tensor& out = call.output();
  const int64_t rows = out.extents[out.rank - 2];
  const int64_t width = out.last_extent();
  const int64_t depth = call.input(0).last_extent();
  const int64_t strips = ceil_div(width, kStripColumns);
  const int64_t all_strips = out.count(0, out.rank - 2) * strips;
  const int64_t task_rows = rows_per_task(rows, all_strips, call.pool.size(), matmul.tile_rows);
  const int64_t runs = ceil_div(rows, task_rows);
  const kernels::PanelFormat format = float_panel_format(Storage::kF32, depth);

  ScratchLayout layout;
  const int64_t most_panels = panel_count(std::min<int64_t>(width, kStripColumns));
  const auto panel_slots = layout.reserve(most_panels * format.panel_bytes, call.pool.size());
  const auto sum_slots = layout.reserve(sums_bytes(task_rows), call.pool.size());
  call.scratch.ensure(layout.size());

  call.pool.run(all_strips * runs, [&](int64_t task, int thread) {
    const int64_t batch = task / (strips * runs);
    const Range run = Range::part(task / strips % runs, task_rows, rows);
    const Range columns = Range::part(task % strips, kStripColumns, width);
    auto* sums = sum_slots.in<float>(call.scratch, thread);
    copy_panels(matrix_of(call.input(1), out, batch), depth, width, columns,
                panel_slots.in<float>(call.scratch, thread));
    matmul.multiply_floats({&format, panel_slots.in(call.scratch, thread),
                            static_cast<int>(panel_count(columns.count))},
                           matrix_of(call.input(0), out, batch) + run.first * depth, run.count,
                           depth, sums);
    float* to = out.as<float>() + (batch * rows + run.first) * width + columns.first;
    for (int64_t row = 0; row < run.count; ++row) {
      if (row + kRowsAhead < run.count)
        prefetch_floats(to + (row + kRowsAhead) * width, columns.count);
      std::copy_n(sums + row * kStripColumns, columns.count, to + row * width);
    }
  });
}

}  // namespace

std::unique_ptr<Step> make_matmul_step(Isa isa) {
  const kernels::MatmulKernels& matmul = kernels::choose(kernels::matmul_table(), isa);
  return make_step([&matmul](const Invocation& call) { multiply(matmul, call); });
}

}  // namespace minnow::cpu
