#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

namespace minnow {

/// Carries results from threads that work to one that talks to a user, so that a slow user holds up
/// nobody else.
template <typename Letter>
class Mailbox {
 public:
  void post(Letter letter) {
    const std::scoped_lock lock(mutex_);
    letters_.push_back(std::move(letter));
    posted_.notify_one();
  }

  /// All that has come, in order; nothing if `seconds` pass first.
  [[nodiscard]] std::vector<Letter> collect(double seconds) {
    std::unique_lock lock(mutex_);
    posted_.wait_for(lock, std::chrono::duration<double>(seconds),
                     [this] { return !letters_.empty(); });
    return std::exchange(letters_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Letter> letters_;
};

}  // namespace minnow
