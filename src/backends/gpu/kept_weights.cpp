#include "backends/gpu/kept_weights.h"

#include <algorithm>
#include <tuple>

namespace minnow::gpu {

std::shared_ptr<KeptWeights::Place> KeptWeights::place_of(uint64_t key) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Place>& place = places_[key];
  if (!place) place = std::make_shared<Place>();
  return place;
}

BufferPtr KeptWeights::find(Place& place) {
  const std::lock_guard lock(mutex_);
  place.last_use = ++uses_;
  return place.buffer;
}

void KeptWeights::keep(Place& place, BufferPtr buffer) {
  const std::lock_guard lock(mutex_);
  if (place.buffer) return;
  bytes_ += buffer->bytes();
  place.buffer = std::move(buffer);
}

int64_t KeptWeights::drop(int64_t bytes, bool even_in_use) {
  const std::lock_guard lock(mutex_);
  std::vector<std::tuple<bool, uint64_t, Place*>> order;
  for (const auto& [key, place] : places_) {
    const bool in_use = place.use_count() > 1;
    if (place->buffer && (even_in_use || !in_use)) {
      order.emplace_back(in_use, place->last_use, place.get());
    }
  }
  std::ranges::sort(order);
  int64_t dropped = 0;
  for (const auto& [in_use, last_use, place] : order) {
    if (dropped >= bytes) break;
    dropped += place->buffer->bytes();
    place->buffer.reset();
  }
  bytes_ -= dropped;
  std::erase_if(places_, [](const auto& entry) {
    return !entry.second->buffer && entry.second.use_count() == 1;
  });
  return dropped;
}

}  // namespace minnow::gpu
