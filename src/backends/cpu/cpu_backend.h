#pragma once

#include <memory>
#include <optional>

#include "base/cpu_features.h"
#include "runtime/backend.h"

namespace minnow {

struct CpuOptions {
  int threads = 0;         // 0 means default_thread_count().
  std::optional<Isa> isa;  // Unset means default_isa().
  int decode_threads = 0;  // For a conversation's passes of up to 16 rows; 0 means `threads`.
  /// Whether it takes turns with all the process's other back ends that say so, on the same
  /// threads.
  bool shares_threads = false;
};

[[nodiscard]] std::shared_ptr<Backend> make_cpu_backend(const CpuOptions& options = {});

}  // namespace minnow
