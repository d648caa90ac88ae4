#pragma once

#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "base/cancel.h"
#include "server/socket.h"

namespace minnow::server {

/// How often a request that waits looks whether its client is still there.
constexpr double kClientCheckSeconds = 0.05;

/// Carries results from the thread that works to the one that talks to the client, so that a slow
/// client holds up nobody else.
template <typename Letter>
class Mailbox {
 public:
  void post(Letter letter) {
    const std::scoped_lock lock(mutex_);
    letters_.push_back(std::move(letter));
    posted_.notify_one();
  }

  /// All that has come; nothing if kClientCheckSeconds pass first.
  [[nodiscard]] std::vector<Letter> collect() {
    std::unique_lock lock(mutex_);
    posted_.wait_until(lock, after(kClientCheckSeconds), [this] { return !letters_.empty(); });
    return std::exchange(letters_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Letter> letters_;
};

/// Stops the work when the request ends, however it does.
class CancelOnExit {
 public:
  explicit CancelOnExit(CancelToken& token) : token_(token) {}
  ~CancelOnExit() { token_.cancel(); }
  CancelOnExit(const CancelOnExit&) = delete;
  CancelOnExit& operator=(const CancelOnExit&) = delete;

 private:
  CancelToken& token_;
};

}  // namespace minnow::server
