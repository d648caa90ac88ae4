#include "base/os/linux/cpu_topology.h"

#include <gtest/gtest.h>

#include <numeric>

#include "base/files.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

std::vector<int> fast_cpus_of(const std::vector<int>& capacities) {
  const test::TempDir root;
  std::vector<int> cpus(capacities.size());
  std::iota(cpus.begin(), cpus.end(), 0);
  for (const int cpu : cpus) {
    const std::filesystem::path folder = root / fmt::format("sys/devices/system/cpu/cpu{}", cpu);
    make_folders(folder);
    write_file(folder / "cpu_capacity", fmt::format("{}\n", capacities[cpu]));
  }
  return without_little_cores(root.path(), cpus);
}

TEST(FastCores, LeaveOutOnlyAClusterThatIsWellBehind) {
  EXPECT_EQ(fast_cpus_of({280, 280, 280, 560, 560, 1024}), (std::vector{3, 4, 5}));
  EXPECT_EQ(fast_cpus_of({790, 790, 1024}), (std::vector{0, 1, 2}));
}

}  // namespace
}  // namespace minnow
