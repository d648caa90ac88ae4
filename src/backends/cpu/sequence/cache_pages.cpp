#include "backends/cpu/sequence/cache_pages.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "kernels/attention.h"

namespace minnow::cpu {
namespace {

int64_t pages_for(int64_t positions) {
  return positions == 0 ? 0 : (positions - 1) / kernels::kPagePositions + 1;
}

}  // namespace

void CachePages::make_room(int64_t length, int64_t end) {
  if (page_bytes_ == 0 || end <= length) return;
  const int64_t first = length / kernels::kPagePositions;
  if (first < shared_) {
    auto copy = std::make_shared<AlignedBuffer>(page_bytes_);
    std::memcpy(copy->data(), addresses_[first], page_bytes_);
    addresses_[first] = copy->data();
    pages_[first] = std::move(copy);
    shared_ = first;
  }
  while (std::ssize(pages_) < pages_for(end)) {
    auto page = std::make_shared<AlignedBuffer>(page_bytes_);
    // Both lists grow before either changes, so that a failure leaves them in step.
    if (pages_.size() == std::min(pages_.capacity(), addresses_.capacity())) {
      pages_.reserve(2 * pages_.size() + 16);
      addresses_.reserve(pages_.capacity());
    }
    addresses_.push_back(page->data());
    pages_.push_back(std::move(page));
  }
}

void CachePages::reserve(int64_t length, int64_t end) {
  // Pages are allocated one by one, and each might be granted although their sum does not fit.
  const int64_t missing = pages_for(end) - std::ssize(pages_);
  if (page_bytes_ > 0 && missing > 1 && missing > available_memory() / page_bytes_) {
    throw Error(ErrorCode::kOutOfMemory,
                "out of memory: {} rows of keys and values take {} bytes each, and {} MB are free",
                end, page_bytes_ / kernels::kPagePositions, available_memory() >> 20);
  }
  make_room(length, end);
  reserved_ = std::max(reserved_, pages_for(end));
}

void CachePages::truncate(int64_t length) {
  if (page_bytes_ == 0) return;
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
  CachePages copy(page_bytes_);
  if (page_bytes_ == 0) return copy;
  const int64_t used = pages_for(length);
  copy.pages_.assign(pages_.begin(), pages_.begin() + used);
  copy.addresses_.assign(addresses_.begin(), addresses_.begin() + used);
  copy.shared_ = shared_ = used;
  return copy;
}

void CachePages::list_blocks(std::vector<MemoryBlock>& blocks) const {
  for (const std::byte* page : addresses_) blocks.push_back({page, page_bytes_});
}

void CachePages::erase(int64_t first, int64_t end) {
  pages_.erase(pages_.begin() + first, pages_.begin() + end);
  addresses_.erase(addresses_.begin() + first, addresses_.begin() + end);
}

}  // namespace minnow::cpu
