#pragma once

#include <filesystem>
#include <span>
#include <vector>

// What Linux says of the processors. `root` is the folder that holds `sys` and `proc`.

namespace minnow {

/// `cpus` without those of a big.LITTLE chip's efficiency cluster.
[[nodiscard]] std::vector<int> without_little_cores(const std::filesystem::path& root,
                                                    std::span<const int> cpus);

/// The physical cores among those.
[[nodiscard]] int count_fast_cores(const std::filesystem::path& root, std::span<const int> cpus);

/// The fast cores, within the control groups' quota; at least 1.
[[nodiscard]] int useful_threads(const std::filesystem::path& root, std::span<const int> cpus);

}  // namespace minnow
