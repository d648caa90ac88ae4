#pragma once

#include <filesystem>

// The download cache is shared, so Minnow notes which weights it has itself put there. A mark is a
// file under minnow_home(), named for the weights' real path, inode, size and time. So it does not
// pass to a copy that another program fetches later.

namespace minnow::engine {

/// Does nothing for a file that is not safetensors, or if the mark cannot be written.
void mark_as_fetched(const std::filesystem::path& file);

[[nodiscard]] bool was_fetched_by_minnow(const std::filesystem::path& file);

/// Removes the marks of files that have changed or gone.
void sweep_fetch_marks();

}  // namespace minnow::engine
