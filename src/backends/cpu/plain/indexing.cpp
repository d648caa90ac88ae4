#include <algorithm>
#include <cstring>

#include "backends/cpu/plain/plain_ops.h"
#include "backends/cpu/strided_loop.h"
#include "base/error.h"

namespace minnow::cpu::plain {
namespace {

// Ops that only move elements treat both types as this. Copying one never changes its bits.
using Word = float;

int64_t resolve_index(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent) {
    throw Error(ErrorCode::kBadModel, "the index {} is outside an axis of {}", index, extent);
  }
  return index < 0 ? index + extent : index;
}

// The element that stands at `index` on a padded axis; -1 for the fill value.
int64_t padding_source(PadMode mode, int64_t index, int64_t extent) {
  if (index >= 0 && index < extent) return index;
  if (mode == PadMode::kConstant || extent == 0) return -1;
  if (mode == PadMode::kEdge || extent == 1) return std::clamp<int64_t>(index, 0, extent - 1);
  const int64_t repeats_edge = mode == PadMode::kSymmetric ? 1 : 0;
  const int64_t period = 2 * (extent - 1 + repeats_edge);
  const int64_t phase = index - floor_divide(index, period) * period;
  return phase < extent ? phase : period - repeats_edge - phase;
}

// The rows of a Pad: each runs along the last padded axis, in blocks of the axes after it.
class PaddedRows {
 public:
  PaddedRows(const op::Pad& options, const Invocation& call)
      : mode_(options.mode), in_(call.input()), out_(call.output()) {
    std::memcpy(&fill_, call.input(1).data, sizeof fill_);
    for (int axis = 0; axis < in_.rank; ++axis) {
      before_[axis] = options.before[axis].evaluate(call.symbols);
      if (before_[axis] != 0 || in_.extents[axis] != out_.extents[axis]) axis_ = axis;
    }
    block_ = out_.count(axis_ + 1, out_.rank);
  }

  [[nodiscard]] int64_t width() const { return out_.extents[axis_] * block_; }

  void write(int64_t row) const {
    Word* target = out_.as<Word>() + row * width();
    const int64_t source_row = find_source(row);
    if (source_row < 0) return void(std::fill_n(target, width(), fill_));
    const int64_t extent = in_.extents[axis_];
    const Word* source = in_.as<Word>() + source_row * extent * block_;
    for (int64_t at = 0, run = 0; at < out_.extents[axis_]; at += run) {
      const int64_t index = at - before_[axis_];
      const int64_t from = padding_source(mode_, index, extent);
      run = index >= 0 && from == index ? std::min(extent - index, out_.extents[axis_] - at) : 1;
      if (from < 0) {
        std::fill_n(target + at * block_, block_, fill_);
      } else {
        std::copy_n(source + from * block_, run * block_, target + at * block_);
      }
    }
  }

 private:
  [[nodiscard]] int64_t find_source(int64_t row) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (int axis = axis_ - 1; axis >= 0; --axis) {
      const int64_t index = row % out_.extents[axis] - before_[axis];
      const int64_t from = padding_source(mode_, index, in_.extents[axis]);
      if (from < 0) return -1;
      source += from * stride;
      stride *= in_.extents[axis];
      row /= out_.extents[axis];
    }
    return source;
  }

  PadMode mode_;
  const Tensor& in_;
  const Tensor& out_;
  Word fill_ = 0;
  Strides before_{};
  int axis_ = 0;
  int64_t block_ = 1;
};

// The number of the block of `data` that row `row` of `indices` addresses.
int64_t addressed_block(const Tensor& data, const Tensor& indices, int64_t row) {
  const int64_t depth = indices.last_extent();
  int64_t block = 0;
  for (int64_t axis = 0; axis < depth; ++axis) {
    const int64_t extent = data.extents[axis];
    block = block * extent + resolve_index(indices.as<int32_t>()[row * depth + axis], extent);
  }
  return block;
}

// The element of `data` at the place of element `at` of `indices`, except along `indexed_axis`.
int64_t addressed_element(const Tensor& data, const Tensor& indices, int indexed_axis, int64_t at) {
  const int64_t given = indices.as<int32_t>()[at];
  int64_t element = 0;
  int64_t stride = 1;
  for (int axis = data.rank - 1; axis >= 0; --axis) {
    const int64_t index = axis == indexed_axis ? given : at % indices.extents[axis];
    element += resolve_index(index, data.extents[axis]) * stride;
    stride *= data.extents[axis];
    at /= indices.extents[axis];
  }
  return element;
}

template <typename T>
void update(const std::optional<BinaryFn>& combine, const T* updates, T* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    target[i] = combine ? evaluate(*combine, target[i], updates[i]) : updates[i];
  }
}

}  // namespace

void pad(const op::Pad& options, const Invocation& call) {
  const PaddedRows rows(options, call);
  call.pool.run_ranges(call.output().elements / rows.width(), kTileElements / rows.width(),
                       [&](int64_t begin, int64_t end, int /*thread*/) {
                         for (int64_t row = begin; row < end; ++row) rows.write(row);
                       });
}

void gather_nd(const Invocation& call) {
  const Tensor& data = call.input(0);
  const Tensor& indices = call.input(1);
  const int64_t width = data.count(static_cast<int>(indices.last_extent()), data.rank);
  const auto copy_blocks = [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t row = begin; row < end; ++row) {
      std::copy_n(data.as<Word>() + addressed_block(data, indices, row) * width, width,
                  call.output().as<Word>() + row * width);
    }
  };
  call.pool.run_ranges(call.output().elements / width, kTileElements / width, copy_blocks);
}

void gather_elements(const op::GatherElements& options, const Invocation& call) {
  const Tensor& data = call.input(0);
  const auto copy_elements = [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t at = begin; at < end; ++at) {
      call.output().as<Word>()[at] =
          data.as<Word>()[addressed_element(data, call.input(1), options.axis, at)];
    }
  };
  call.pool.run_ranges(call.output().elements, kTileElements, copy_elements);
}

// Indices may repeat, so the scatters apply their updates in order, on one thread.

template <typename T>
void scatter_nd(const op::ScatterNd& options, const Invocation& call) {
  const Tensor& out = call.output();
  const Tensor& indices = call.input(1);
  std::copy_n(call.input(0).as<T>(), out.elements, out.as<T>());
  const int64_t width = out.count(static_cast<int>(indices.last_extent()), out.rank);
  for (int64_t row = 0; row < indices.elements / indices.last_extent(); ++row) {
    update(options.combine, call.input(2).as<T>() + row * width,
           out.as<T>() + addressed_block(out, indices, row) * width, width);
  }
}

template <typename T>
void scatter_elements(const op::ScatterElements& options, const Invocation& call) {
  const Tensor& out = call.output();
  const Tensor& indices = call.input(1);
  std::copy_n(call.input(0).as<T>(), out.elements, out.as<T>());
  for (int64_t at = 0; at < indices.elements; ++at) {
    update(options.combine, call.input(2).as<T>() + at,
           out.as<T>() + addressed_element(out, indices, options.axis, at), 1);
  }
}

template <typename T>
void non_zero(const Invocation& call) {
  const Tensor& in = call.input();
  const Tensor& out = call.output();
  const FlushSubnormals as_when_counted;
  int64_t written = 0;
  for (int64_t at = 0; at < in.elements && written < out.elements; ++at) {
    if (in.as<T>()[at] == 0) continue;
    for (int64_t axis = in.rank - 1, rest = at; axis >= 0; rest /= in.extents[axis--]) {
      out.as<int32_t>()[written + axis] = static_cast<int32_t>(rest % in.extents[axis]);
    }
    written += in.rank;
  }
  MINNOW_ASSERT(written == out.elements);
}

template <typename T>
void range(const Invocation& call) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
  const Wide start = *call.input(0).as<T>();
  const Wide step = *call.input(1).as<T>();
  for (int64_t i = 0; i < call.output().elements; ++i) {
    call.output().as<T>()[i] = static_cast<T>(start + static_cast<Wide>(i) * step);
  }
}

template void scatter_nd<float>(const op::ScatterNd&, const Invocation&);
template void scatter_nd<int32_t>(const op::ScatterNd&, const Invocation&);
template void scatter_elements<float>(const op::ScatterElements&, const Invocation&);
template void scatter_elements<int32_t>(const op::ScatterElements&, const Invocation&);
template void non_zero<float>(const Invocation&);
template void non_zero<int32_t>(const Invocation&);
template void range<float>(const Invocation&);
template void range<int32_t>(const Invocation&);

}  // namespace minnow::cpu::plain
