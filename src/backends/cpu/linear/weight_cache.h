#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

#include "backends/cpu/linear/packing_plan.h"
#include "base/mapped_file.h"

namespace minnow::cpu {

/// The bytes of `plan`, aligned to a cache line and mapped from a file in `folder`. The file is
/// written if it is missing or damaged, and files whose sources have changed or gone are then
/// removed. They are packed in memory instead if `folder` is empty or no matrix lies in a file, or,
/// with a warning, if the file cannot be written. Processes may share a folder. It settles the
/// plan's narrowings.
[[nodiscard]] std::shared_ptr<const std::byte> load_packed(PackingPlan& plan,
                                                           const std::filesystem::path& folder,
                                                           ThreadPool& pool,
                                                           const Monitor& monitor);

/// The same, but null where that would pack in memory. The warning says what happens `otherwise`.
[[nodiscard]] std::shared_ptr<const std::byte> map_packed(PackingPlan& plan,
                                                          const std::filesystem::path& folder,
                                                          ThreadPool& pool, const Monitor& monitor,
                                                          std::string_view otherwise);

/// The file itself, which begins with the bytes.
[[nodiscard]] std::shared_ptr<const MappedFile> open_packed(Packable& plan,
                                                            const std::filesystem::path& folder,
                                                            ThreadPool& pool,
                                                            const Monitor& monitor,
                                                            std::string_view otherwise);

}  // namespace minnow::cpu
