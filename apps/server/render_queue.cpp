#include "server/render_queue.h"

#include <sys/resource.h>

#include <chrono>

#include "server/mailbox.h"
#include "server/refusal.h"

namespace minnow::server {

std::future<void> in_background(std::function<void()> work) {
  return std::async(std::launch::async, [work = std::move(work)] {
#ifdef __linux__  // Elsewhere this would lower the whole process.
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 10);
#endif
    work();
  });
}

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
