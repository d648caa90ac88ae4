#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/memory.h"
#include "runtime/backend.h"

namespace minnow::cpu {

/// The pages of one conversation. A page holds kernels::kPagePositions positions of every cache.
///
/// A page that has ever been shared is never written again, by either side. Forks therefore need
/// no lock, and do not ask who else holds a page.
class CachePages {
 public:
  explicit CachePages(int64_t page_bytes) : page_bytes_(page_bytes) {}

  [[nodiscard]] std::byte* const* addresses() const { return addresses_.data(); }

  /// Makes positions [length, end) writable, and keeps those before.
  void make_room(int64_t length, int64_t end);
  /// The same; and truncate() will keep that many pages.
  void reserve(int64_t length, int64_t end);
  /// Frees the pages after `length`, except a spare one and those reserved.
  void truncate(int64_t length);
  /// A copy of the first `length` positions.
  [[nodiscard]] CachePages share(int64_t length);
  void list_blocks(std::vector<MemoryBlock>& blocks) const;

 private:
  void erase(int64_t first, int64_t end);

  int64_t page_bytes_;
  std::vector<std::shared_ptr<AlignedBuffer>> pages_;
  std::vector<std::byte*> addresses_;
  int64_t shared_ = 0;  // So many of the first pages are read-only. All of them are in use.
  int64_t reserved_ = 0;
};

}  // namespace minnow::cpu
