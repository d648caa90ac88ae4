#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/plain/plain_ops.h"
#include "backends/cpu/strided_loop.h"
#include "base/checked.h"

namespace minnow::cpu::plain {
namespace {

// Some neighbouring lines along an axis: element i of line j is at first + i * stride + j.
struct Lines {
  int64_t outer = 0;  // The position on the axes before.
  int64_t inner = 0;  // That of the first line on the axes after.
  int64_t count = 0;
  int64_t first = 0;
  int64_t stride = 0;
};

// Covers all the lines of `in` along `axis`, on all threads.
template <typename Visit>
void for_each_lines(ThreadPool& pool, const Tensor& in, int axis, const Visit& visit) {
  constexpr int64_t kMostLines = 1024;  // Their running results stay in the first-level cache.
  const int64_t extent = in.extents[axis];
  const int64_t stride = in.count(axis + 1, in.rank);
  const int64_t pieces = ceil_div(stride, kMostLines);
  const int64_t work = std::max<int64_t>(extent, 1) * std::min(stride, kMostLines);
  const auto visit_range = [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t outer = piece / pieces;
      const int64_t inner = piece % pieces * kMostLines;
      visit(Lines{outer, inner, std::min(kMostLines, stride - inner),
                  outer * extent * stride + inner, stride});
    }
  };
  pool.run_ranges(in.count(0, axis) * pieces, kTileElements / work, visit_range);
}

// How a reduction joins two values, and its result for none.
template <typename T>
std::pair<BinaryFn, T> reduction_rule(ReduceFn fn) {
  using Limits = std::numeric_limits<T>;
  switch (fn) {
    case ReduceFn::kMax:
      return {BinaryFn::kMax, Limits::has_infinity ? -Limits::infinity() : Limits::lowest()};
    case ReduceFn::kMin:
      return {BinaryFn::kMin, Limits::has_infinity ? Limits::infinity() : Limits::max()};
    case ReduceFn::kProduct: return {BinaryFn::kMul, 1};
    default: return {BinaryFn::kAdd, 0};
  }
}

template <typename T>
void fold_lines(const kernels::VectorKernels& vector, BinaryFn fn, const T* in, int64_t extent,
                const Lines& lines, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    if (lines.stride == 1 && fn == BinaryFn::kAdd) return void(*out = vector.sum(in, extent));
    if (lines.stride > 1) {
      for (int64_t i = 0; i < extent; ++i) {
        vector.binary(fn, out, 1, in + i * lines.stride, 1, out, lines.count);
      }
      return;
    }
  }
  for (int64_t i = 0; i < extent; ++i) {
    for (int64_t j = 0; j < lines.count; ++j) {
      out[j] = evaluate(fn, out[j], in[i * lines.stride + j]);
    }
  }
}

// A strict order in which NaN is the largest value.
template <typename T>
bool is_larger(T a, T b) {
  if constexpr (std::is_same_v<T, float>) {
    if (std::isnan(a)) return !std::isnan(b);
  }
  return a > b;
}

}  // namespace

template <typename T>
void reduce(const op::Reduce& options, const kernels::VectorKernels& vector,
            const Invocation& call) {
  const Tensor& in = call.input();
  const int64_t extent = in.extents[options.axis];
  const std::pair<BinaryFn, T> rule = reduction_rule<T>(options.fn);
  for_each_lines(call.pool, in, options.axis, [&](const Lines& lines) {
    T* out = call.output().as<T>() + lines.outer * lines.stride + lines.inner;
    std::fill_n(out, lines.count, rule.second);
    if (extent > 0) fold_lines(vector, rule.first, in.as<T>() + lines.first, extent, lines, out);
    for (int64_t j = 0; options.fn == ReduceFn::kMean && j < lines.count; ++j) {
      out[j] = evaluate(BinaryFn::kDiv, out[j], static_cast<T>(extent));
    }
  });
}

template <typename T>
void cum_sum(const op::CumSum& options, const Invocation& call) {
  const int64_t extent = call.input().extents[options.axis];
  for_each_lines(call.pool, call.input(), options.axis, [&](const Lines& lines) {
    const int64_t step = options.reverse ? -lines.stride : lines.stride;
    const int64_t start = lines.first + (options.reverse ? (extent - 1) * lines.stride : 0);
    const T* in = call.input().as<T>() + start;
    T* out = call.output().as<T>() + start;
    for (int64_t j = 0; j < lines.count; ++j) out[j] = options.exclusive ? 0 : in[j];
    for (int64_t i = 1; i < extent; ++i) {
      const T* added = in + (options.exclusive ? i - 1 : i) * step;
      for (int64_t j = 0; j < lines.count; ++j) {
        out[i * step + j] = evaluate(BinaryFn::kAdd, out[(i - 1) * step + j], added[j]);
      }
    }
  });
}

template <typename T>
void top_k(const op::TopK& options, const Invocation& call) {
  const int64_t extent = call.input().last_extent();
  const int64_t k = call.output().last_extent();
  MINNOW_ASSERT(k <= extent);
  call.scratch.ensure(call.pool.size() * extent * sizeof(int32_t));
  const auto pick_rows = [&](int64_t begin, int64_t end, int thread) {
    int32_t* order = call.scratch.as<int32_t>() + thread * extent;
    for (int64_t row = begin; row < end; ++row) {
      const T* in = call.input().as<T>() + row * extent;
      std::iota(order, order + extent, 0);
      std::partial_sort(order, order + k, order + extent, [&](int32_t a, int32_t b) {
        if (is_larger(in[a], in[b])) return options.largest;
        return is_larger(in[b], in[a]) ? !options.largest : a < b;
      });
      for (int64_t i = 0; i < k; ++i) call.output(0).as<T>()[row * k + i] = in[order[i]];
      std::copy_n(order, k, call.output(1).as<int32_t>() + row * k);
    }
  };
  call.pool.run_ranges(call.output().elements / k, kTileElements / extent, pick_rows);
}

template void reduce<float>(const op::Reduce&, const kernels::VectorKernels&, const Invocation&);
template void reduce<int32_t>(const op::Reduce&, const kernels::VectorKernels&, const Invocation&);
template void cum_sum<float>(const op::CumSum&, const Invocation&);
template void cum_sum<int32_t>(const op::CumSum&, const Invocation&);
template void top_k<float>(const op::TopK&, const Invocation&);
template void top_k<int32_t>(const op::TopK&, const Invocation&);

}  // namespace minnow::cpu::plain
