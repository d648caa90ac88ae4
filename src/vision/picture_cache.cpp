#include "vision/picture_cache.h"

#include <algorithm>
#include <utility>

namespace minnow::vision {
namespace {

int64_t bytes_of(const llm::MediaRows& value) {
  return (std::ssize(value.embeddings) + std::ssize(value.deepstack)) * int64_t{sizeof(float)};
}

}  // namespace

std::shared_ptr<const llm::MediaRows> PictureCache::find(const ContentId& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->value;
}

void PictureCache::insert(const ContentId& key, std::shared_ptr<const llm::MediaRows> value) {
  const std::scoped_lock lock(mutex_);
  entries_.push_front({.key = key, .value = std::move(value)});
  bytes_ += bytes_of(*entries_.front().value);
  while (bytes_ > budget_bytes_ && entries_.size() > 1) drop_oldest();
}

void PictureCache::drop_oldest() {
  bytes_ -= bytes_of(*entries_.back().value);
  entries_.pop_back();
}

bool PictureCache::give_way() {
  const std::scoped_lock lock(mutex_);
  if (entries_.empty()) return false;
  drop_oldest();
  return true;
}

}  // namespace minnow::vision
