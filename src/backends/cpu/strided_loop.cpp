#include "backends/cpu/strided_loop.h"

#include <cstring>

#include "base/checked.h"

namespace minnow::cpu {
namespace {

using Element = uint32_t __attribute__((may_alias));
using CopyLoop = StridedLoop<2>;

// The side of the squares in which a transposition works, so that both sides use whole cache lines.
constexpr int64_t kSquare = 32;

// For a copy whose source is contiguous along axis `across` rather than along the last.
void copy_transposed(ThreadPool& pool, const CopyLoop& loop, int across, const Element* source,
                     Element* target) {
  const int inner = loop.rank() - 1;
  const int64_t bands = ceil_div(loop.extent(across), kSquare);
  const int64_t squares = ceil_div(loop.extent(inner), kSquare);
  std::array<int64_t, kMaxRank> extents{};
  int64_t total = 1;
  for (int axis = 0; axis <= inner; ++axis) {
    extents[axis] = axis == across ? bands : axis == inner ? squares : loop.extent(axis);
    total *= extents[axis];
  }
  const auto [source_step, target_step] = loop.inner_strides();
  const int64_t target_line = loop.strides(across)[1];
  const int64_t grain = kTileElements / (kSquare * kSquare);
  pool.run_ranges(total, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t square = begin; square < end; ++square) {
      const Element* from = source;
      Element* to = target;
      std::array<int64_t, kMaxRank> first{};
      for (int64_t axis = inner, rest = square; axis >= 0; rest /= extents[axis--]) {
        first[axis] = rest % extents[axis] * (axis == across || axis == inner ? kSquare : 1);
        from += first[axis] * loop.strides(static_cast<int>(axis))[0];
        to += first[axis] * loop.strides(static_cast<int>(axis))[1];
      }
      const int64_t lines = std::min(kSquare, loop.extent(across) - first[across]);
      const int64_t length = std::min(kSquare, loop.extent(inner) - first[inner]);
      for (int64_t line = 0; line < lines; ++line) {
        for (int64_t i = 0; i < length; ++i) {
          to[line * target_line + i * target_step] = from[line + i * source_step];
        }
      }
    }
  });
}

}  // namespace

Strides dense_strides(const Tensor& tensor) {
  Strides strides{};
  for (int64_t axis = tensor.rank - 1, stride = 1; axis >= 0; stride *= tensor.extents[axis--]) {
    strides[axis] = stride;
  }
  return strides;
}

Strides permuted_strides(const Tensor& tensor, std::span<const int> order) {
  const Strides dense = dense_strides(tensor);
  Strides strides{};
  for (size_t axis = 0; axis < order.size(); ++axis) strides[axis] = dense[order[axis]];
  return strides;
}

void check_slice(int64_t start, int64_t count, int64_t step, int64_t extent) {
  for (const int64_t end : {start, checked_add(start, checked_mul(count - 1, step))}) {
    if (end < 0 || end >= extent) {
      throw Error(ErrorCode::kBadModel, "a slice reaches element {} of {}", end, extent);
    }
  }
}

Strides broadcast_strides(const Tensor& tensor, const Tensor& target) {
  Strides strides{};
  int64_t stride = 1;
  for (int back = 1; back <= tensor.rank; ++back) {
    const int64_t extent = tensor.extents[tensor.rank - back];
    const int64_t wanted = target.extents[target.rank - back];
    if (extent != 1 && extent != wanted) {
      throw Error(ErrorCode::kBadModel, "an axis of {} does not broadcast to {}", extent, wanted);
    }
    strides[target.rank - back] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return strides;
}

void copy_strided(ThreadPool& pool, std::span<const int64_t> shape, const void* source,
                  const Strides& source_strides, void* target, const Strides& target_strides) {
  int64_t elements = 1;
  for (const int64_t extent : shape) elements *= extent;
  if (elements == 0) return;
  const CopyLoop loop(shape, std::array{source_strides, target_strides});
  const auto* from = static_cast<const Element*>(source);
  auto* to = static_cast<Element*>(target);
  const int64_t source_step = loop.inner_strides()[0];
  const int64_t target_step = loop.inner_strides()[1];
  for (int axis = 0; source_step > 1 && axis < loop.rank() - 1; ++axis) {
    if (loop.strides(axis)[0] == 1) return copy_transposed(pool, loop, axis, from, to);
  }
  pool.run_ranges(elements, kTileElements, [&](int64_t begin, int64_t end, int /*thread*/) {
    loop.for_each_run(begin, end, end, [&](int64_t, int64_t count, const CopyLoop::Offsets& at) {
      if (source_step == 1 && target_step == 1) {
        std::memcpy(to + at[1], from + at[0], count * sizeof(Element));
        return;
      }
      for (int64_t i = 0; i < count; ++i)
        to[at[1] + i * target_step] = from[at[0] + i * source_step];
    });
  });
}

}  // namespace minnow::cpu
