#include "server/render_queue.h"

#include <sys/resource.h>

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
  const std::scoped_lock lock(queue.mutex_);
  if (std::ssize(queue.places_) > queue.most_waiting_) throw too_busy("the render queue is full");
  queue.places_.push_back(this);
}

RenderQueue::Place::~Place() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.places_.remove(this);
}

bool RenderQueue::Place::is_first() const {
  const std::scoped_lock lock(queue_.mutex_);
  return queue_.places_.front() == this;
}

int RenderQueue::size() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(places_.size());
}

}  // namespace minnow::server
