#pragma once

#include <atomic>

#include "base/error.h"

namespace minnow {

/// A request to stop, which may be made from any thread or from a signal handler.
class CancelToken {
 public:
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  void reset() { cancelled_.store(false, std::memory_order_relaxed); }
  [[nodiscard]] bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> cancelled_{false};
};

/// Throws kCancelled if asked to stop. A null token never is.
inline void check_cancel(const CancelToken* token) {
  if (token != nullptr && token->cancelled()) throw Error(ErrorCode::kCancelled, "interrupted");
}

}  // namespace minnow
