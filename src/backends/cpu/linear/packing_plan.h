#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/cpu/linear/packable.h"
#include "backends/cpu/linear/panels.h"

namespace minnow::cpu {

/// Where the panels of each of a program's matrices go in one run of bytes. Equal matrices share a
/// place, and the order in which they are given makes no difference. The matrices must outlive it.
///
/// A plan that narrows starts its bytes with a table of each place's Narrowing. Its sizes, offsets
/// and formats are settled by choose_narrowings(), or by reading that table back.
class PackingPlan final : public Packable {
 public:
  explicit PackingPlan(std::span<const Matrix* const> matrices, bool narrows = false);

  /// Gives each matrix the narrowest header whose errors are small. It reads all their scales.
  void choose_narrowings(ThreadPool& pool, const Monitor& monitor) override;
  /// Takes the choices from the table at the start of `packed`. Returns false if it is damaged.
  [[nodiscard]] bool read_narrowings(std::span<const std::byte> packed) override;

  [[nodiscard]] int64_t size() const override { return size_; }
  [[nodiscard]] int64_t offset_of(const Matrix& matrix) const { return place_of(matrix).offset; }
  [[nodiscard]] kernels::PanelFormat format_of(const Matrix& matrix) const {
    return panel_format(matrix, place_of(matrix).narrowing);
  }
  [[nodiscard]] uint64_t key() const override { return key_; }
  [[nodiscard]] std::vector<const Matrix*> matrices() const override;
  void pack(ThreadPool& pool, const Monitor& monitor, Take take) const override;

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
