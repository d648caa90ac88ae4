#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/memory.h"
#include "runtime/backend.h"

namespace minnow::cpu {

/// The pages of one conversation. A page holds kernels::kPagePositions positions of several caches.
///
/// A page that has ever been shared is never written again, by either side. Forks therefore need
/// no lock, and do not ask who else holds a page.
///
/// With a window, old pages are freed, and the others keep their numbers. Say that the window is
/// 100, and the length must be able to go back to 300. Row 300 sees the keys from 201, which is in
/// page 3. So slide(300) leaves pages 0 to 2 null, and shortest() is then 3 * 64 + 99.
class CachePages {
 public:
  using Page = StateImage::Buffer;

  /// A `window` of 0 keeps every page.
  explicit CachePages(int64_t page_bytes, int64_t window = 0)
      : page_bytes_(page_bytes), window_(window) {}

  [[nodiscard]] static int64_t pages_for(int64_t positions);

  [[nodiscard]] std::byte* const* addresses() const { return addresses_.data(); }
  /// The least length, other than 0, that it can be cut to.
  [[nodiscard]] int64_t shortest() const;

  /// Makes positions [length, end) writable, and keeps those before.
  void make_room(int64_t length, int64_t end);
  /// The same, though for no more than a window holds; and truncate() will keep that many pages.
  void reserve(int64_t length, int64_t end);
  /// Gives up the pages that no row from `position` on can see.
  void slide(int64_t position);
  /// Frees the pages after `length`, except a spare one and those reserved.
  void truncate(int64_t length);
  /// A copy of the first `length` positions.
  [[nodiscard]] CachePages share(int64_t length);
  void list_blocks(std::vector<MemoryBlock>& blocks) const;

  /// The pages that it holds of the first `length` positions. They count as shared from now on.
  [[nodiscard]] std::vector<Page> save(int64_t length);
  /// What is to replace it: the first `length` positions of `saved`, which starts at page `first`.
  /// A null page stands for its own. Throws kInvalidArgument if they do not fit.
  [[nodiscard]] CachePages restored(std::span<const Page> saved, int64_t first,
                                    int64_t length) const;

 private:
  [[nodiscard]] Page new_page();
  void erase(int64_t first, int64_t end);

  int64_t page_bytes_;
  int64_t window_;
  std::vector<Page> pages_;
  std::vector<std::byte*> addresses_;
  std::vector<Page> recycled_;  // Its own pages that the window has left.
  int64_t freed_ = 0;           // So many of the first pages are null.
  int64_t shared_ = 0;  // So many of the first pages are read-only. None is past the length.
  int64_t reserved_ = 0;
};

}  // namespace minnow::cpu
