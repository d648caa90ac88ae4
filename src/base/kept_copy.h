#pragma once

#include <filesystem>

namespace minnow {

/// Copies a small file that is about to be replaced to `wanted`, or to the first of `wanted`.2,
/// `wanted`.3 and so on that holds nothing else. Only its owner can read the copy. Returns its
/// name.
[[nodiscard]] std::filesystem::path keep_copy(const std::filesystem::path& file,
                                              const std::filesystem::path& wanted);

}  // namespace minnow
