#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

// The limits on this process's control group and on those above it, of version 1 or 2. `root` is
// the folder that holds `sys` and `proc`. They are read on each call, since they can change.

namespace minnow {

/// The tightest quota, in processors rounded up.
[[nodiscard]] std::optional<int> cpu_quota(const std::filesystem::path& root);

struct MemoryLimit {
  int64_t bytes = 0;
  int64_t used = 0;  // By the whole group, without the cached files that would give way.
};

/// One for each group that has a limit. A wider one can leave less room, as it holds more
/// processes.
[[nodiscard]] std::vector<MemoryLimit> memory_limits(const std::filesystem::path& root);

}  // namespace minnow
