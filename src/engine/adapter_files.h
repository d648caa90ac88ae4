#pragma once

#include <filesystem>
#include <string>

#include "base/monitor.h"

namespace minnow::engine {

/// The file of an adapter, downloaded if need be. `name` is a file, a folder, a hub name, or a hub
/// name and then `/PATH.safetensors`. A path that exists wins over a name. Of a folder or a
/// repository with several adapters, it takes the one with a standard name, or lists them.
[[nodiscard]] std::filesystem::path locate_adapter(const std::string& name, bool offline,
                                                   const Monitor& monitor);

/// The same for the file `path` of a hub's repository, whatever lies in the working folder.
[[nodiscard]] std::filesystem::path fetch_adapter(const std::string& repository,
                                                  const std::string& path, bool offline,
                                                  const Monitor& monitor);

}  // namespace minnow::engine
