#pragma once

#include <sys/stat.h>

#include <ctime>
#include <filesystem>

#include "base/os/file.h"

// What Linux and macOS each supply to the code that they share.

namespace minnow::os {

[[nodiscard]] timespec time_modified(const struct stat& status);
[[nodiscard]] timespec time_changed(const struct stat& status);

/// A file in `folder` that has no name, and so leaves nothing behind when the process is killed.
/// None where the system has no such files, or is known to refuse them a name.
[[nodiscard]] File open_unnamed(const std::filesystem::path& folder, mode_t mode);
[[nodiscard]] bool give_name(const File& unnamed, const std::filesystem::path& name);

/// As accept(), for a socket that a program started by this one does not inherit.
[[nodiscard]] int accept_privately(int listener);

[[nodiscard]] inline int descriptor_of(const File& file) { return static_cast<int>(file.handle()); }

}  // namespace minnow::os
