#pragma once

#include <map>
#include <vector>

#include "backends/gpu/page_pool.h"
#include "runtime/backend.h"

namespace minnow::gpu {

/// The pages of one cache, as kernels/common/cache.kernel addresses them.
struct CacheLayout {
  CacheLayout(int cache_format, int64_t heads, int64_t key_size, int64_t value_size);

  /// For the pages that hold this many positions.
  [[nodiscard]] int64_t bytes(int64_t positions) const;

  int format;
  CacheParameters shape;
};

/// One recurrent op's part of a state.
struct RecurrentLayout {
  std::shared_ptr<const Op> op;  // A state may outlive its graph.
  BufferPtr filter;
  int64_t entry_at = 0;  // In a row of the history.

  /// One of these two is null.
  [[nodiscard]] const op::LinearAttention* delta() const {
    return std::get_if<op::LinearAttention>(op.get());
  }
  [[nodiscard]] const op::ShortConv* conv() const { return std::get_if<op::ShortConv>(op.get()); }

  /// A row's channels, and any decays and betas.
  [[nodiscard]] int64_t entry_floats() const;
  /// 0 for a ShortConv.
  [[nodiscard]] int64_t matrix_bytes() const;
  /// These two are only for a LinearAttention.
  [[nodiscard]] int64_t groups() const;
  [[nodiscard]] int floats_per_thread() const;
};

/// Where each stateful op of one program keeps its part of a State.
struct StateLayout {
  /// `uploads` gets the filters.
  StateLayout(std::shared_ptr<Device> owner, const Graph& graph, CacheType cache_type,
              LaunchList& uploads);

  /// As PagePool::hold(); it holds nothing if there are no caches.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> hold_pages() const {
    return pages ? pages->hold() : std::unique_lock<std::recursive_mutex>();
  }

  std::shared_ptr<Device> device;
  std::vector<CacheLayout> caches;
  std::map<int, size_t> cache_numbers;  // From op::Attention::cache to a place in `caches`.
  std::unique_ptr<PagePool> pages;      // Null if there are no caches.
  std::vector<RecurrentLayout> recurrent;
  std::map<ValueId, size_t> recurrent_numbers;  // From the op's output.
  int64_t history_stride = 0;                   // Floats in a row of the history.
  int64_t history_rows = 0;                     // What the longest convolution looks back.
};

}  // namespace minnow::gpu
