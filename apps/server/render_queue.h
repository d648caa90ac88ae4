#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

namespace minnow::server {

/// Lets one render run at a time, in order of arrival, since each wants all the cores and
/// gigabytes.
class RenderQueue {
 public:
  explicit RenderQueue(int most_waiting) : most_waiting_(most_waiting) {}

  /// A place in the queue, held until it is destroyed.
  class Place {
   public:
    /// Throws 429 if the queue stays full for as long as a client that has left may hold a place.
    explicit Place(RenderQueue& queue);
    ~Place();
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Waits up to `seconds` for it to be so.
    [[nodiscard]] bool is_first(double seconds = 0) const;

   private:
    RenderQueue& queue_;
  };

  /// With the one that is running.
  [[nodiscard]] int size() const;

 private:
  int most_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable shortened_;
  std::list<const Place*> places_;
};

}  // namespace minnow::server
