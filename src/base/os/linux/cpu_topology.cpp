#include "base/os/linux/cpu_topology.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "base/os/linux/control_groups.h"
#include "base/os/linux/kernel_figures.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;

fs::path cpu_folder(const fs::path& root, int cpu) {
  return root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
}

// The number in each processor's `file`; empty unless every one has it.
std::vector<int64_t> cpu_ratings(const fs::path& root, std::span<const int> cpus,
                                 const char* file) {
  std::vector<int64_t> ratings;
  for (const int cpu : cpus) {
    const int64_t rating = read_figure(cpu_folder(root, cpu) / file).value_or(0);
    if (rating <= 0) return {};
    ratings.push_back(rating);
  }
  return ratings;
}

}  // namespace

// Only the slowest cluster can be the efficiency one, and only if it is well behind. Clock rates
// differ much less than capacities, which also reflect the work done in a cycle.
std::vector<int> without_little_cores(const fs::path& root, std::span<const int> cpus) {
  // The efficiency cores of Intel's hybrid chips, which have `cpu_atom`, are worth using.
  std::error_code ignored;
  if (fs::exists(root / "sys/devices/cpu_atom", ignored)) return {cpus.begin(), cpus.end()};
  double little_share = 0.6;
  std::vector<int64_t> ratings = cpu_ratings(root, cpus, "cpu_capacity");
  if (ratings.empty()) {
    little_share = 0.8;
    ratings = cpu_ratings(root, cpus, "cpufreq/cpuinfo_max_freq");
  }
  if (ratings.empty()) return {cpus.begin(), cpus.end()};
  const auto [slowest, fastest] = std::ranges::minmax(ratings);
  const bool has_little =
      static_cast<double>(slowest) < little_share * static_cast<double>(fastest);
  std::vector<int> fast;
  for (size_t i = 0; i < cpus.size(); ++i) {
    if (!has_little || ratings[i] != slowest) fast.push_back(cpus[i]);
  }
  return fast;
}

int count_fast_cores(const fs::path& root, std::span<const int> cpus) {
  std::set<std::string> cores;
  for (const int cpu : without_little_cores(root, cpus)) {
    std::ifstream file(cpu_folder(root, cpu) / "topology/thread_siblings_list");
    std::string siblings;
    cores.insert(file >> siblings ? siblings : std::to_string(cpu));
  }
  return static_cast<int>(cores.size());
}

int useful_threads(const fs::path& root, std::span<const int> cpus) {
  return std::max(1, std::min(count_fast_cores(root, cpus), cpu_quota(root).value_or(INT_MAX)));
}

}  // namespace minnow
