#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/checked.h"
#include "base/cpu_features.h"
#include "base/memory.h"
#include "kernels/matmul.h"
#include "kernels/table.h"
#include "kernels/vector.h"

// What the Linear, MatMul and Conv2d steps share. How a product is cut never changes its result.

namespace minnow::cpu {

constexpr int64_t kFloatBytes = sizeof(float);

/// The kernels of one instruction set.
struct ProductKernels {
  explicit ProductKernels(Isa isa)
      : matmul(kernels::choose(kernels::matmul_table(), isa)),
        vector(kernels::choose(kernels::vector_table(), isa)) {}

  /// out = a + b, or a alone if `b` is null. `out` may be `a`.
  void add(const float* a, const float* b, float* out, int64_t count) const {
    if (b != nullptr) {
      vector.binary(BinaryFn::kAdd, a, 1, b, 1, out, count);
    } else if (out != a) {
      std::copy_n(a, count, out);
    }
  }

  const kernels::MatmulKernels& matmul;
  const kernels::VectorKernels& vector;
};

/// A run of rows, or of columns.
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  /// The run number `index` when `total` is cut into runs of `size`.
  [[nodiscard]] static Range part(int64_t index, int64_t size, int64_t total) {
    return {index * size, std::min(size, total - index * size)};
  }
};

/// The rows of one task: enough to repay decoding the weights, few enough that their sums stay in
/// the second-level cache, and fewer still if `threads` would otherwise lack work. Each run of rows
/// makes `tasks_per_run` tasks.
[[nodiscard]] inline int64_t rows_per_task(int64_t rows, int64_t tasks_per_run, int threads,
                                           int tile_rows) {
  constexpr int64_t kMost = 288;
  constexpr int64_t kLeast = 48;
  const int64_t wanted = threads == 1 ? 1 : ceil_div(4 * threads, tasks_per_run);
  const int64_t runs = std::max(ceil_div(rows, kMost), std::min(wanted, rows / kLeast));
  return round_up(ceil_div(rows, runs), tile_rows);
}

[[nodiscard]] constexpr int64_t sums_bytes(int64_t rows) {
  return rows * kernels::kStripColumns * kFloatBytes;
}

/// A strip's part of each row of a tensor is too short, and too far from the next, for the CPU to
/// foresee. Loops over such parts ask for the one this many rows ahead.
constexpr int64_t kRowsAhead = 4;

inline void prefetch_floats(const float* data, int64_t count) {
  constexpr int64_t kStep = kCacheLine / kFloatBytes;
  for (int64_t i = 0; i < count; i += kStep) __builtin_prefetch(data + i, 0, 2);
}

/// Shares out a step's scratch memory: reserve every part, then call ensure(size()).
class ScratchLayout {
 public:
  /// `count` slots of equal size, each aligned to a cache line.
  struct Slots {
    int64_t offset = 0;
    int64_t stride = 0;

    template <typename T = std::byte>
    [[nodiscard]] T* in(const AlignedBuffer& scratch, int64_t slot = 0) const {
      return reinterpret_cast<T*>(scratch.data() + offset + slot * stride);
    }
  };

  Slots reserve(int64_t bytes, int64_t count = 1) {
    const Slots slots{size_, round_up(bytes, kCacheLine)};
    size_ += slots.stride * count;
    return slots;
  }

  [[nodiscard]] int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

}  // namespace minnow::cpu
