#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

// How `minnow ps` finds the user's servers. Each keeps its address in a file under MINNOW_HOME, and
// holds a lock beside that, by which the file of one that was killed is known.

namespace minnow::engine {

/// Lists a server while it lives. With no home that can be written to, it does nothing.
class ServerNotice {
 public:
  explicit ServerNotice(const std::string& url);
  ~ServerNotice();
  ServerNotice(const ServerNotice&) = delete;
  ServerNotice& operator=(const ServerNotice&) = delete;

 private:
  std::filesystem::path file_;
  std::optional<FileLock> lock_;
};

/// Their URLs, in order. It clears away the files of those that were killed.
[[nodiscard]] std::vector<std::string> running_servers();

}  // namespace minnow::engine
