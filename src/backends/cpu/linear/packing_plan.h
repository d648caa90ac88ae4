#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backends/cpu/linear/panels.h"
#include "base/function_ref.h"
#include "base/monitor.h"
#include "base/thread_pool.h"
#include "graph/matrix.h"

namespace minnow::cpu {

/// Where the panels of each of a program's matrices go in one run of bytes. Equal matrices share a
/// place, and the order in which they are given makes no difference. The matrices must outlive it.
///
/// A plan that narrows starts its bytes with a table of each place's Narrowing. Its sizes, offsets
/// and formats are settled by choose_narrowings(), or by reading that table back.
class PackingPlan {
 public:
  /// Writing in pieces of a huge page lets the system map the file with such pages.
  static constexpr int64_t kChunkBytes = 2 << 20;

  explicit PackingPlan(std::span<const Matrix* const> matrices, bool narrows = false);

  /// Gives each matrix the narrowest header whose errors are small. It reads all their scales.
  void choose_narrowings(ThreadPool& pool, const Monitor& monitor);
  /// Takes the choices from the table at the start of `packed`. Returns false if it is damaged.
  [[nodiscard]] bool read_narrowings(std::span<const std::byte> packed);

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t offset_of(const Matrix& matrix) const { return place_of(matrix).offset; }
  [[nodiscard]] kernels::PanelFormat format_of(const Matrix& matrix) const {
    return panel_format(matrix, place_of(matrix).narrowing);
  }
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
    int64_t offset = 0;
    Narrowing narrowing = Narrowing::kNone;
  };

  [[nodiscard]] const Place& place_of(const Matrix& matrix) const {
    return places_[indexes_.at(&matrix)];
  }
  void assign_offsets();

  /// `out` has room for a panel before it and another after its `bytes`.
  void pack_chunk(int64_t offset, int64_t bytes, std::byte* scratch, std::byte* out) const;

  std::vector<Place> places_;                          // In order of offset.
  std::unordered_map<const Matrix*, size_t> indexes_;  // In `places_`.
  int64_t table_bytes_ = 0;  // With its padding; 0 if nothing can be narrowed.
  int64_t size_ = 0;
  uint64_t key_ = 0;
};

}  // namespace minnow::cpu
