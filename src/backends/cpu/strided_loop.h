#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// Elements in a tile of simple work: a few microseconds, which is what handing one out costs.
constexpr int64_t kTileElements = 1 << 13;

using Strides = std::array<int64_t, kMaxRank>;

/// In elements.
[[nodiscard]] Strides dense_strides(const Tensor& tensor);

/// With the axes in the order of a Transpose.
[[nodiscard]] Strides permuted_strides(const Tensor& tensor, std::span<const int> order);

/// Throws unless `count` elements, `step` apart from `start`, lie within an axis of `extent`.
void check_slice(int64_t start, int64_t count, int64_t step, int64_t extent);

/// The strides, on the axes of `target`, with which `tensor` broadcasts to it. Throws if it cannot.
[[nodiscard]] Strides broadcast_strides(const Tensor& tensor, const Tensor& target);

/// A loop over a shape in row-major order, which follows an offset into each of some operands.
template <size_t kCapacity>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, kCapacity>;

  /// Joins the axes that every operand steps through evenly, and drops those of extent 1.
  StridedLoop(std::span<const int64_t> shape, std::span<const Strides> operands)
      : operands_(operands.size()) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      bool joins = rank_ > 0;
      for (size_t i = 0; joins && i < operands_; ++i) {
        joins = strides_[rank_ - 1][i] == operands[i][axis] * shape[axis];
      }
      if (!joins) extents_[rank_++] = 1;
      extents_[rank_ - 1] *= shape[axis];
      for (size_t i = 0; i < operands_; ++i) strides_[rank_ - 1][i] = operands[i][axis];
    }
    if (rank_ == 0) {
      extents_[rank_++] = 1;
      strides_[0].fill(1);
    }
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int64_t extent(int axis) const { return extents_[axis]; }
  [[nodiscard]] const Offsets& strides(int axis) const { return strides_[axis]; }
  [[nodiscard]] const Offsets& inner_strides() const { return strides_[rank_ - 1]; }

  /// Calls `visit(first, count, offsets)` for elements [begin, end), in runs along the innermost
  /// axis that are at most `longest` long.
  template <typename Visit>
  void for_each_run(int64_t begin, int64_t end, int64_t longest, const Visit& visit) const {
    std::array<int64_t, kMaxRank> index{};
    Offsets offsets{};
    const auto move = [&](int axis, int64_t steps) {
      index[axis] += steps;
      for (size_t i = 0; i < operands_; ++i) offsets[i] += steps * strides_[axis][i];
    };
    const int inner = rank_ - 1;
    for (int64_t axis = inner, rest = begin; rest > 0; rest /= extents_[axis--]) {
      move(static_cast<int>(axis), rest % extents_[axis]);
    }
    while (begin < end) {
      const int64_t count = std::min({longest, end - begin, extents_[inner] - index[inner]});
      visit(begin, count, offsets);
      begin += count;
      move(inner, count);
      for (int axis = inner; axis > 0 && index[axis] == extents_[axis]; --axis) {
        move(axis, -extents_[axis]);
        move(axis - 1, 1);
      }
    }
  }

 private:
  size_t operands_;
  int rank_ = 0;
  std::array<int64_t, kMaxRank> extents_{};
  std::array<Offsets, kMaxRank> strides_;  // Only the first `rank_` x `operands_` are set.
};

/// Copies a box of four-byte elements between two strided layouts, on all threads.
void copy_strided(ThreadPool& pool, std::span<const int64_t> shape, const void* source,
                  const Strides& source_strides, void* target, const Strides& target_strides);

}  // namespace minnow::cpu
