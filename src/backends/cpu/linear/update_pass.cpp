#include "backends/cpu/linear/update_pass.h"

#include <algorithm>

#include "backends/cpu/linear/panels.h"

namespace minnow::cpu {

UpdatePass::UpdatePass(const op::Linear& linear, const ProductKernels& kernels,
                       const Invocation& call, int64_t task_rows, ScratchLayout& layout)
    : kernels_(kernels),
      call_(call),
      rows_(call.input().elements / linear.parts.front().weight->columns),
      task_rows_(task_rows),
      sums_(layout.reserve(sums_bytes(task_rows), call.pool.size())) {
  for (int part = 0; part < std::ssize(linear.parts); ++part) {
    for (const LowRank& source : linear.parts[part].updates) {
      const int64_t rank = source.down->rows;
      updates_.push_back({.source = &source,
                          .part = part,
                          .down_format = panel_format(*source.down),
                          .up_format = panel_format(*source.up),
                          .down = layout.reserve(packed_bytes(*source.down)),
                          .up = layout.reserve(packed_bytes(*source.up)),
                          .narrow = layout.reserve(rows_ * rank * kFloatBytes),
                          .rounded = layout.reserve(rows_ * kernels::short_row_bytes(rank))});
    }
  }
}

void UpdatePass::narrow(const UpdateInput& input) {
  pack();
  for (Update& update : updates_) {
    update.is_rounded =
        input.shorts != nullptr && kernels::suits_shorts(kernels_.matmul, update.up_format);
  }
  const int64_t count = std::ssize(updates_);
  call_.pool.run(ceil_div(rows_, task_rows_) * count, [&](int64_t task, int thread) {
    narrow_rows(updates_[task % count], input, Range::part(task / count, task_rows_, rows_),
                thread);
  });
}

void UpdatePass::add_to(float* sums, int part, Range rows, Range columns, int thread) const {
  auto* added = sums_.in<float>(call_.scratch, thread);
  for (const Update& update : updates_) {
    if (update.part != part) continue;
    const kernels::Strip weights = strip_of(update.up_format, update.up, columns);
    const int64_t rank = update.rank();
    if (update.is_rounded) {
      const std::byte* x =
          update.rounded.in(call_.scratch) + rows.first * kernels::short_row_bytes(rank);
      kernels_.matmul.multiply_shorts(weights, x, rows.count, added);
    } else {
      const float* x = update.narrow.in<float>(call_.scratch) + rows.first * rank;
      kernels_.matmul.multiply_floats(weights, x, rows.count, rank, added);
    }
    for (int64_t at = 0; at < rows.count * kernels::kStripColumns; at += kernels::kStripColumns) {
      kernels_.add(sums + at, added + at, sums + at, columns.count);
    }
  }
}

void UpdatePass::pack() const {
  call_.pool.run(2 * std::ssize(updates_), [&](int64_t task, int /*thread*/) {
    const Update& update = updates_[task / 2];
    const bool is_down = task % 2 == 0;
    const Matrix& matrix = is_down ? *update.source->down : *update.source->up;
    // Floats need no scratch memory to be packed.
    pack_panels(matrix, 0, panel_count(matrix.rows), nullptr,
                (is_down ? update.down : update.up).in(call_.scratch));
    matrix.release();
  });
}

void UpdatePass::narrow_rows(const Update& update, const UpdateInput& input, Range rows,
                             int thread) const {
  const int64_t rank = update.rank();
  auto* sums = sums_.in<float>(call_.scratch, thread);
  float* narrow = update.narrow.in<float>(call_.scratch) + rows.first * rank;
  for (int64_t strip = 0; strip * kernels::kStripColumns < rank; ++strip) {
    const Range columns = Range::part(strip, kernels::kStripColumns, rank);
    const kernels::Strip weights = strip_of(update.down_format, update.down, columns);
    if (input.shorts != nullptr) {
      const int64_t row_bytes = kernels::short_row_bytes(update.down_format.depth);
      kernels_.matmul.multiply_shorts(weights, input.shorts + rows.first * row_bytes, rows.count,
                                      sums);
    } else {
      kernels_.matmul.multiply_floats(weights, input.floats + rows.first * input.stride, rows.count,
                                      input.stride, sums);
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      kernels_.vector.binary(BinaryFn::kMul, sums + row * kernels::kStripColumns, 1,
                             &update.source->scale, 0, narrow + row * rank + columns.first,
                             columns.count);
    }
  }
  if (!update.is_rounded) return;
  kernels_.matmul.round_to_shorts(
      narrow, rows.count, rank, rank,
      update.rounded.in(call_.scratch) + rows.first * kernels::short_row_bytes(rank));
}

kernels::Strip UpdatePass::strip_of(const kernels::PanelFormat& format,
                                    const ScratchLayout::Slots& panels, Range columns) const {
  return {&format,
          panels.in(call_.scratch) + columns.first / kernels::kPanelColumns * format.panel_bytes,
          static_cast<int>(panel_count(columns.count))};
}

}  // namespace minnow::cpu
