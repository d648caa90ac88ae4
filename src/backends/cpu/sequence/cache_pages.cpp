#include "backends/cpu/sequence/cache_pages.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "kernels/attention.h"

namespace minnow::cpu {
namespace {

using kernels::kPagePositions;

static_assert(StateImage::kPageRows == kPagePositions);

// With this many in hand, a window that slides row by row allocates no page.
constexpr size_t kRecycledPagesKept = 2;

}  // namespace

int64_t CachePages::pages_for(int64_t positions) {
  return positions == 0 ? 0 : (positions - 1) / kPagePositions + 1;
}

int64_t CachePages::shortest() const {
  return freed_ == 0 ? 1 : freed_ * kPagePositions + window_ - 1;
}

CachePages::Page CachePages::new_page() {
  if (recycled_.empty()) {
    Page page = std::make_shared<AlignedBuffer>(page_bytes_);
    // A head's part of a page is small, so attention would otherwise wait for address translations.
    prefer_huge_pages(page->data(), page_bytes_);
    return page;
  }
  Page page = std::move(recycled_.back());
  recycled_.pop_back();
  return page;
}

void CachePages::make_room(int64_t length, int64_t end) {
  if (page_bytes_ == 0 || end <= length) return;
  const int64_t first = length / kPagePositions;
  if (first < shared_) {
    Page copy = new_page();
    std::memcpy(copy->data(), addresses_[first], page_bytes_);
    addresses_[first] = copy->data();
    pages_[first] = std::move(copy);
    shared_ = first;
  }
  while (std::ssize(pages_) < pages_for(end)) {
    Page page = new_page();
    // Both lists grow before either changes, so that a failure leaves them in step.
    if (pages_.size() == std::min(pages_.capacity(), addresses_.capacity())) {
      pages_.reserve(2 * pages_.size() + 16);
      addresses_.reserve(pages_.capacity());
    }
    addresses_.push_back(page->data());
    pages_.push_back(std::move(page));
  }
  if (recycled_.size() > kRecycledPagesKept) recycled_.resize(kRecycledPagesKept);
  // So that slide() allocates nothing.
  if (window_ > 0) recycled_.reserve(pages_.size() - freed_ + kRecycledPagesKept);
}

void CachePages::reserve(int64_t length, int64_t end) {
  if (window_ > 0) end = std::min(end, (freed_ + 1) * kPagePositions + window_ + kRowsBehindWindow);
  // Pages are allocated one by one, and each might be granted although their sum does not fit.
  const int64_t missing = pages_for(end) - std::ssize(pages_);
  if (page_bytes_ > 0 && missing > 1 && missing > available_memory() / page_bytes_) {
    throw Error(ErrorCode::kOutOfMemory,
                "out of memory: {} rows of keys and values take {} bytes each, and {} MB are free",
                end, page_bytes_ / kPagePositions, available_memory() >> 20);
  }
  make_room(length, end);
  reserved_ = std::max(reserved_, pages_for(end));
}

void CachePages::slide(int64_t position) {
  if (window_ == 0) return;
  for (; (freed_ + 1) * kPagePositions <= position + 1 - window_; ++freed_) {
    if (freed_ >= shared_) recycled_.push_back(pages_[freed_]);
    pages_[freed_] = nullptr;
    addresses_[freed_] = nullptr;
  }
}

void CachePages::truncate(int64_t length) {
  if (page_bytes_ == 0) return;
  if (length == 0 && freed_ > 0) *this = CachePages(page_bytes_, window_);
  const int64_t used = pages_for(length);
  if (used < shared_) {
    erase(used, shared_);
    shared_ = used;
  }
  // The spare page saves a rejected draft from freeing what the next pass would allocate again.
  const int64_t kept = std::max(used + 1, reserved_);
  if (kept < std::ssize(pages_)) erase(kept, std::ssize(pages_));
}

CachePages CachePages::share(int64_t length) {
  CachePages copy(page_bytes_, window_);
  if (page_bytes_ == 0) return copy;
  const int64_t used = pages_for(length);
  copy.pages_.assign(pages_.begin(), pages_.begin() + used);
  copy.addresses_.assign(addresses_.begin(), addresses_.begin() + used);
  copy.freed_ = freed_;
  copy.shared_ = shared_ = used;
  return copy;
}

void CachePages::list_blocks(std::vector<MemoryBlock>& blocks) const {
  for (const std::byte* page : std::span(addresses_).subspan(freed_))
    blocks.push_back({page, page_bytes_});
  for (const Page& page : recycled_) blocks.push_back({page->data(), page_bytes_});
}

std::vector<CachePages::Page> CachePages::save(int64_t length) {
  std::vector<Page> held = share(length).pages_;
  held.erase(held.begin(), held.begin() + freed_);
  return held;
}

CachePages CachePages::restored(std::span<const Page> saved, int64_t first, int64_t length) const {
  CachePages copy(page_bytes_, window_);
  if (page_bytes_ == 0) return copy;
  const auto misfit = [] {
    return Error(ErrorCode::kInvalidArgument, "the stored keys and values do not fit this model");
  };
  const int64_t used = pages_for(length);
  copy.freed_ = first;
  copy.shared_ = used;
  if (first < 0 || length < copy.shortest() || first + std::ssize(saved) < used) throw misfit();
  copy.pages_.resize(used);
  copy.addresses_.resize(used);
  for (int64_t number = first; number < used; ++number) {
    Page page = saved[number - first];
    if (!page && number < std::ssize(pages_)) page = pages_[number];
    if (!page || std::cmp_not_equal(page->size(), page_bytes_)) throw misfit();
    copy.addresses_[number] = page->data();
    copy.pages_[number] = std::move(page);
  }
  return copy;
}

void CachePages::erase(int64_t first, int64_t end) {
  pages_.erase(pages_.begin() + first, pages_.begin() + end);
  addresses_.erase(addresses_.begin() + first, addresses_.begin() + end);
}

}  // namespace minnow::cpu
