#include "backends/gpu/page_pool.h"

#include <algorithm>
#include <numeric>

namespace minnow::gpu {
namespace {

constexpr int64_t kLeastSlabPages = 4;
// It bounds the memory that growing takes twice, and that one last page can keep from being freed.
constexpr int64_t kLargestSlabBuffer = 256 << 20;

}  // namespace

Page::~Page() {
  const std::lock_guard lock(slab->freeing);
  slab->free.insert(place);
}

PagePool::PagePool(Device& device, std::vector<int64_t> page_bytes)
    : device_(device), page_bytes_(std::move(page_bytes)) {
  int64_t largest = 1;
  for (const int64_t bytes : page_bytes_) largest = std::max(largest, bytes);
  most_pages_ =
      std::max<int64_t>(std::min(device.max_buffer_bytes(), kLargestSlabBuffer) / largest, 1);
}

int64_t PagePool::page_bytes() const { return std::reduce(page_bytes_.begin(), page_bytes_.end()); }

std::vector<PagePtr> PagePool::take(int64_t count, const Page* neighbour) {
  std::vector<PagePtr> pages;
  if (neighbour != nullptr) take_from(neighbour->slab, count, pages);
  std::erase_if(slabs_, [](const std::weak_ptr<Slab>& slab) { return slab.expired(); });
  for (size_t i = 0; std::ssize(pages) < count; ++i) {
    std::shared_ptr<Slab> slab = i < slabs_.size() ? slabs_[i].lock() : std::make_shared<Slab>();
    if (i == slabs_.size()) slabs_.push_back(slab);
    if (slab) take_from(slab, count, pages);
  }
  return pages;
}

// Adds to `pages` until there are `count`, or the slab is as large as it may be and full.
void PagePool::take_from(const std::shared_ptr<Slab>& slab, size_t count,
                         std::vector<PagePtr>& pages) {
  pages.reserve(count);
  while (pages.size() < count) {
    std::unique_lock lock(slab->freeing);
    if (!slab->free.empty()) {
      pages.push_back(std::make_shared<Page>(slab, *slab->free.begin()));
      slab->free.erase(slab->free.begin());
      continue;
    }
    lock.unlock();
    if (slab->capacity == most_pages_) return;
    grow(*slab, static_cast<int64_t>(count - pages.size()));
  }
}

void PagePool::grow(Slab& slab, int64_t more) {
  // Half as much again, unless memory is short.
  const int64_t spare = std::min(std::max(slab.capacity / 2, kLeastSlabPages),
                                 device_.free_bytes() / 4 / std::max<int64_t>(page_bytes(), 1));
  const int64_t capacity = std::min(slab.capacity + std::max(more, spare), most_pages_);
  slab.caches.resize(page_bytes_.size());
  LaunchList list(device_);
  // One cache at a time, so that only one is held twice. A failure leaves some with unused room.
  for (size_t i = 0; i < page_bytes_.size(); ++i) {
    BufferPtr larger = device_.allocate(capacity * page_bytes_[i]);
    list.copy({slab.caches[i], larger, slab.capacity * page_bytes_[i]});
    list.submit();
    slab.caches[i] = std::move(larger);
  }
  const std::lock_guard lock(slab.freeing);
  while (slab.capacity < capacity) slab.free.insert(slab.capacity++);
}

void PagePool::copy(const Page& from, const Page& to, LaunchList& list) const {
  for (size_t i = 0; i < page_bytes_.size(); ++i) {
    const int64_t bytes = page_bytes_[i];
    list.copy(
        {from.slab->caches[i], to.slab->caches[i], bytes, from.place * bytes, to.place * bytes});
  }
}

}  // namespace minnow::gpu
