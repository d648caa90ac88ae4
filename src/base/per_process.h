#pragma once

#include <atomic>
#include <memory>

#include "base/os/process.h"

// The child of a fork has all of its parent's memory but only one of its threads. A lock that
// another thread held stays locked there, and a thread that is waited for never ends.

namespace minnow {

/// This process's one `T`, for whatever holds a lock or threads that all its models share. The
/// child of a fork gets a new one. None is ever destroyed, since a host's threads may still be at
/// work while it exits.
template <typename T>
[[nodiscard]] T& per_process() {
  struct Owned {
    int64_t process = os::process_id();
    T value;
  };
  static std::atomic<Owned*> latest{nullptr};
  Owned* known = latest;
  if (known != nullptr && known->process == os::process_id()) return known->value;
  auto fresh = std::make_unique<Owned>();
  return latest.compare_exchange_strong(known, fresh.get()) ? fresh.release()->value : known->value;
}

/// Owns an object that has threads. The child of a fork lets go of it without destroying it.
template <typename T>
[[nodiscard]] std::shared_ptr<T> own_in_this_process(std::unique_ptr<T> object) {
  return {object.release(), [process = os::process_id()](T* owned) {
            if (os::process_id() == process) delete owned;
          }};
}

}  // namespace minnow
