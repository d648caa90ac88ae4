#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "backends/gpu/launch_list.h"

namespace minnow::gpu {

/// A buffer for each cache, which all have room for the same pages. It lasts as long as any of
/// them.
struct Slab {
  std::vector<BufferPtr> caches;  // They are replaced as it grows.
  int64_t capacity = 0;
  std::mutex freeing;
  std::set<int64_t> free;
};

/// kPagePositions positions in every cache of a program. Any thread may drop it.
struct Page {
  Page(std::shared_ptr<Slab> owner, int64_t at) : slab(std::move(owner)), place(at) {}
  ~Page();
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;

  std::shared_ptr<Slab> slab;
  int64_t place;
};
using PagePtr = std::shared_ptr<const Page>;

/// The pages of all the states of one program. They lie in one slab for as long as a binding can
/// hold that, since attention takes a launch for each slab.
class PagePool {
 public:
  /// `page_bytes` has the size of a page in each cache. The device outlives the pool.
  PagePool(Device& device, std::vector<int64_t> page_bytes);

  /// Keeps other threads from growing a slab, which would lose what is being written to it. Whoever
  /// uses a slab's buffers, or calls take(), holds it until those commands have run.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> hold() { return std::unique_lock(using_); }

  /// Pages of unspecified contents, in the slab of `neighbour` if possible. That may be null.
  [[nodiscard]] std::vector<PagePtr> take(int64_t count, const Page* neighbour);
  void copy(const Page& from, const Page& to, LaunchList& list) const;

  /// Of one page, in all caches.
  [[nodiscard]] int64_t page_bytes() const;

 private:
  void take_from(const std::shared_ptr<Slab>& slab, size_t count, std::vector<PagePtr>& pages);
  void grow(Slab& slab, int64_t more);

  Device& device_;
  std::vector<int64_t> page_bytes_;
  int64_t most_pages_ = 1;  // Of a slab.
  std::recursive_mutex using_;
  std::vector<std::weak_ptr<Slab>> slabs_;
};

}  // namespace minnow::gpu
