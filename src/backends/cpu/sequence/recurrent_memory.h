#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/sequence/state_layout.h"
#include "base/memory.h"
#include "kernels/delta.h"
#include "runtime/backend.h"

namespace minnow::cpu {

/// The matrices and history of all the recurrent ops of one conversation.
///
/// The matrices lag behind: the updates of rows [pending(), length) are only in the history, and
/// the next pass applies them. At least one row is always pending, and the others are tentative, so
/// a rewind has only to shorten the length. Before row 0 the history holds zeros.
class RecurrentMemory {
 public:
  explicit RecurrentMemory(const StateLayout& layout) : layout_(&layout) {}

  [[nodiscard]] int64_t pending() const { return pending_; }
  /// Unspecified while the length is 0; a pass from there clears them.
  [[nodiscard]] float* matrices() const { return matrices_->as<float>(); }
  [[nodiscard]] float* entry(int64_t position) const {
    return history_.as<float>() + (position + capacity_) % capacity_ * layout_->entry_floats;
  }
  [[nodiscard]] kernels::DeltaUpdate update_of(const RecurrentLayout& part, int64_t position,
                                               int64_t head, int64_t strip) const;

  /// Gets writable memory for a pass that starts at `length`.
  void prepare(int64_t length, int64_t tentative_rows);
  /// After a pass: the matrices lack the updates from this row on.
  void set_pending(int64_t position) { pending_ = position; }

  /// The two share the matrices until they next run.
  [[nodiscard]] RecurrentMemory share(int64_t length);
  void list_blocks(std::vector<MemoryBlock>& blocks) const;
  /// The matrices as they would be with nothing pending, and the convolutions' windows.
  void append_contents(int64_t length, std::vector<std::byte>& out) const;

  /// The matrices, which it shares and which may be empty, and the part of the history that is
  /// needed.
  static constexpr size_t kSavedParts = 2;
  [[nodiscard]] std::array<StateImage::Buffer, kSavedParts> save(int64_t length);
  /// Takes on what was saved at this length. Throws kInvalidArgument if that does not fit.
  void restore(std::span<const StateImage::Buffer, kSavedParts> saved, int64_t length);

 private:
  /// Gives `target` a new history of `capacity` entries, with those of this one that are needed.
  void copy_history(int64_t length, int64_t capacity, RecurrentMemory& target) const;

  const StateLayout* layout_;
  std::shared_ptr<AlignedBuffer> matrices_;
  bool shared_ = false;  // Then the matrices are read-only for good.
  AlignedBuffer history_;
  int64_t capacity_ = 0;
  int64_t pending_ = -1;
};

}  // namespace minnow::cpu
