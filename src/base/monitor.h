#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/cancel.h"

namespace minnow {

struct Progress {
  std::string_view task;  // For example "Packing weights".
  int64_t done = 0;
  int64_t total = 0;      // The task has ended when `done` reaches it.
  bool in_bytes = false;  // Otherwise the counts are steps.
};

/// How long work talks to its caller; the library itself never prints. Every member is optional.
/// Callbacks run on the thread that started the work.
struct Monitor {
  std::function<void(const Progress&)> on_progress;
  std::function<void(std::string_view)> on_warning;
  const CancelToken* cancel = nullptr;

  /// Also the place where the work stops: throws kCancelled if asked to.
  void report(const Progress& progress) const {
    check_cancel(cancel);
    if (on_progress) on_progress(progress);
  }
  void warn(std::string_view message) const {
    if (on_warning) on_warning(message);
  }
};

}  // namespace minnow
