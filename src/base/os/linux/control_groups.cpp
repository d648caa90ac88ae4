#include "base/os/linux/control_groups.h"

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>

#include "base/os/linux/kernel_figures.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;

// Version 1 writes "no limit" as a number just below 2^63.
constexpr int64_t kNoMemoryLimit = int64_t{1} << 62;

// A container often sees its own group at the top of the mount, whatever its path is called, so
// the names that have no folder there are passed over.
void add_groups_along(const fs::path& mount, const fs::path& path, std::vector<fs::path>& groups) {
  fs::path group = mount;
  groups.push_back(group);
  for (const fs::path& name : path.relative_path()) {
    if (name == "..") return;  // The group lies outside what this process is shown.
    if (std::error_code ignored; !fs::is_directory(group / name, ignored)) continue;
    group /= name;
    groups.push_back(group);
  }
}

std::vector<fs::path> enclosing_groups(const fs::path& root, const std::string& controller) {
  const fs::path mounts = root / "sys/fs/cgroup";
  std::vector<fs::path> groups{mounts, mounts / controller};
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(file, number, ':') &&
                                              std::getline(file, controllers, ':') &&
                                              std::getline(file, path);) {
    if (controllers.empty()) {
      add_groups_along(mounts, path, groups);
      add_groups_along(mounts / "unified", path, groups);  // Its place beside version 1.
    } else if (("," + controllers + ",").find("," + controller + ",") != std::string::npos) {
      add_groups_along(mounts / controllers, path, groups);
    }
  }
  std::ranges::sort(groups);
  groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
  return groups;
}

std::optional<int64_t> group_quota(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = read_figure(group / "cpu.cfs_quota_us").value_or(0);
    period = read_figure(group / "cpu.cfs_period_us").value_or(0);
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

// Past memory.high a process is not killed, but it is slowed almost to a stop.
std::optional<MemoryLimit> version_2_limit(const fs::path& group) {
  const int64_t limit = std::min(read_figure(group / "memory.max").value_or(kNoMemoryLimit),
                                 read_figure(group / "memory.high").value_or(kNoMemoryLimit));
  if (limit >= kNoMemoryLimit) return std::nullopt;
  const KernelFigures stat(group / "memory.stat");
  // Shared memory is counted among the files, but has no disk to go back to.
  const int64_t files =
      std::max(stat.or_zero("active_file") + stat.or_zero("inactive_file"),
               stat.or_zero("file") - stat.or_zero("shmem") - stat.or_zero("unevictable"));
  const int64_t usage = read_figure(group / "memory.current").value_or(0);
  return MemoryLimit{limit, std::max(usage - files - stat.or_zero("slab_reclaimable"),
                                     stat.or_zero("anon") + stat.or_zero("shmem"))};
}

std::optional<MemoryLimit> version_1_limit(const fs::path& group) {
  const std::optional<int64_t> own_limit = read_figure(group / "memory.limit_in_bytes");
  if (!own_limit) return std::nullopt;
  const KernelFigures stat(group / "memory.stat");
  // This also covers the groups above the mount, which a container cannot see.
  const int64_t limit =
      std::min(*own_limit, stat.find("hierarchical_memory_limit").value_or(kNoMemoryLimit));
  if (limit < 0 || limit >= kNoMemoryLimit) return std::nullopt;
  const auto total = [&](const std::string& name) {
    return stat.find("total_" + name).value_or(stat.or_zero(name));
  };
  const int64_t files = std::max(total("active_file") + total("inactive_file"),
                                 total("cache") - total("shmem") - total("unevictable"));
  // The kernel's share is not itemised, and is mostly its cache of file names.
  const int64_t usage = read_figure(group / "memory.usage_in_bytes").value_or(0) -
                        read_figure(group / "memory.kmem.usage_in_bytes").value_or(0);
  return MemoryLimit{limit, std::max(usage - files, total("rss") + total("shmem"))};
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  int64_t tightest = INT_MAX;
  for (const fs::path& group : enclosing_groups(root, "cpu")) {
    tightest = std::min(tightest, group_quota(group).value_or(INT_MAX));
  }
  if (tightest == INT_MAX) return std::nullopt;
  return static_cast<int>(tightest);
}

std::vector<MemoryLimit> memory_limits(const fs::path& root) {
  std::vector<MemoryLimit> limits;
  for (const fs::path& group : enclosing_groups(root, "memory")) {
    for (const auto& limit : {version_1_limit(group), version_2_limit(group)}) {
      if (limit) limits.push_back(*limit);
    }
  }
  return limits;
}

}  // namespace minnow
