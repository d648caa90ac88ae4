#pragma once

#include <filesystem>

namespace minnow {

/// Throws kBadModel, naming the file, if it is the note that a clone without Git LFS leaves in the
/// place of a large file. Any other fault of the file is left to its reader.
void refuse_lfs_pointer(const std::filesystem::path& path);

}  // namespace minnow
