#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/monitor.h"

// Where what is made from a checkpoint on its first use is kept.

namespace minnow::convert {

/// minnow_home()/converted/<a hash of the source's path>. Neither folder need exist.
[[nodiscard]] std::filesystem::path conversions_of(const std::filesystem::path& source);

/// The name of the folder, in conversions_of() a language model, that holds its quantised tensors.
constexpr const char* kQuantisedFolder = "quantised";

/// Whether its first use has been, though it may have changed since.
[[nodiscard]] bool was_converted(const std::filesystem::path& source);

/// Writes the source's path into its conversions' folder, if it can, so that they can be listed.
void record_source(const std::filesystem::path& source);
/// Nothing for a folder that has not been used since an earlier version made it.
[[nodiscard]] std::optional<std::filesystem::path> recorded_source(
    const std::filesystem::path& conversions);

/// Takes `lock`, and says so if it must wait for it.
void wait_for(const FileLock& lock, const Monitor& monitor);

/// The folder's regular files that have one of these extensions, sorted.
[[nodiscard]] std::vector<std::filesystem::path> files_with(
    const std::filesystem::path& folder, std::initializer_list<std::string_view> extensions);

}  // namespace minnow::convert
