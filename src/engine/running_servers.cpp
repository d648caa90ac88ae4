#include "engine/running_servers.h"

#include <algorithm>
#include <random>
#include <system_error>

#include "base/environment.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxNoticeBytes = 1024;

/// Empty if there is no home.
fs::path notices_folder() {
  const fs::path home = minnow_home();
  return home.empty() ? home : home / "servers";
}

fs::path lock_of_notice(fs::path notice) { return notice.replace_extension(".lock"); }

void remove_notice(const fs::path& notice) {
  std::error_code ignored;
  fs::remove(notice, ignored);
  fs::remove(lock_of_notice(notice), ignored);
}

}  // namespace

ServerNotice::ServerNotice(const std::string& url) {
  const fs::path folder = notices_folder();
  if (folder.empty()) return;
  std::ignore = running_servers();
  std::random_device source;
  file_ = folder / fmt::format("{:08x}{:08x}.url", source(), source());
  try {
    make_folders(folder, FileAccess::kOwnerOnly);
    // The lock comes first, so that nobody takes the notice for an old one.
    if (lock_.emplace(lock_of_notice(file_)).try_lock()) write_file(file_, url);
  } catch (const Error&) {
    lock_.reset();  // The server works without, and `minnow ps --url` reaches it.
  }
}

ServerNotice::~ServerNotice() {
  lock_.reset();
  if (!file_.empty()) remove_notice(file_);
}

std::vector<std::string> running_servers() {
  std::vector<std::string> urls;
  std::error_code error;
  for (fs::directory_iterator entry(notices_folder(), error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& notice = entry->path();
    if (notice.extension() != ".url") continue;
    try {
      const bool has_ended = FileLock(lock_of_notice(notice)).try_lock();
      has_ended ? remove_notice(notice) : urls.push_back(read_file(notice, kMaxNoticeBytes));
    } catch (const Error&) {
      continue;  // Its server has just stopped.
    }
  }
  std::ranges::sort(urls);
  return urls;
}

}  // namespace minnow::engine
