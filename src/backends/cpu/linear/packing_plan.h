#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "base/monitor.h"
#include "base/thread_pool.h"
#include "graph/matrix.h"

namespace minnow::cpu {

/// Where the panels of each of a program's matrices go in one run of bytes. Equal matrices share a
/// place, and the order in which they are given makes no difference. The matrices must outlive it.
class PackingPlan {
 public:
  /// Writing in pieces of a huge page lets the system map the file with such pages.
  static constexpr int64_t kChunkBytes = 2 << 20;

  explicit PackingPlan(std::span<const Matrix* const> matrices);

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t offset_of(const Matrix& matrix) const { return offsets_.at(&matrix); }
  /// Differs between plans whose bytes differ.
  [[nodiscard]] uint64_t key() const { return key_; }
  /// The files that the matrices lie in, each with its MappedFile::identity().
  [[nodiscard]] std::map<std::filesystem::path, uint64_t> sources() const;

  /// Packs everything, and gives each chunk to `take` on any of the pool's threads. The sources'
  /// pages are released as it goes.
  void pack(ThreadPool& pool, const Monitor& monitor,
            FunctionRef<void(int64_t offset, std::span<const std::byte> chunk)> take) const;

  /// Calls `task(offset, bytes, thread)` for each chunk of size(), reporting progress as `name`.
  void for_each_chunk(std::string_view name, ThreadPool& pool, const Monitor& monitor,
                      FunctionRef<void(int64_t offset, int64_t bytes, int thread)> task) const;

 private:
  struct Place {
    const Matrix* matrix;
    int64_t offset;
  };

  /// `out` has room for a panel before it and another after its `bytes`.
  void pack_chunk(int64_t offset, int64_t bytes, std::byte* scratch, std::byte* out) const;

  std::vector<Place> places_;  // In order of offset.
  std::unordered_map<const Matrix*, int64_t> offsets_;
  int64_t size_ = 0;
  uint64_t key_ = 0;
};

}  // namespace minnow::cpu
