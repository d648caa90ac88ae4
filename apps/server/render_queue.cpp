#include "server/render_queue.h"

#include <chrono>

#include "server/refusal.h"
#include "server/waiting.h"

namespace minnow::server {

RenderQueue::Place::Place(RenderQueue& queue) : queue_(queue) {
  constexpr std::chrono::duration<double> kPatience(5 * kClientCheckSeconds);
  const auto has_room = [&] { return std::ssize(queue.places_) <= queue.most_waiting_; };
  std::unique_lock lock(queue.mutex_);
  if (!queue.shortened_.wait_for(lock, kPatience, has_room)) {
    throw too_busy("the render queue is full");
  }
  queue.places_.push_back(this);
}

RenderQueue::Place::~Place() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.places_.remove(this);
  queue_.shortened_.notify_all();
}

bool RenderQueue::Place::is_first(double seconds) const {
  std::unique_lock lock(queue_.mutex_);
  return queue_.shortened_.wait_for(lock, std::chrono::duration<double>(seconds),
                                    [&] { return queue_.places_.front() == this; });
}

int RenderQueue::size() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(places_.size());
}

}  // namespace minnow::server
