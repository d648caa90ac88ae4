#include "base/os/linux/control_groups.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

/// A made-up machine. The files' names are under /sys/fs/cgroup.
class GroupFiles {
 public:
  GroupFiles(const std::string& membership, const std::map<std::string, std::string>& files) {
    put("proc/self/cgroup", membership);
    for (const auto& [name, text] : files) put("sys/fs/cgroup/" + name, text);
  }

  [[nodiscard]] std::optional<int> cpus() const { return cpu_quota(root_.path()); }
  [[nodiscard]] std::optional<int64_t> room() const {
    std::optional<int64_t> least;
    for (const MemoryLimit& limit : memory_limits(root_.path())) {
      least = std::min(least.value_or(INT64_MAX), limit.bytes - limit.used);
    }
    return least;
  }

 private:
  void put(const std::string& name, const std::string& text) {
    make_folders((root_ / name).parent_path());
    write_file(root_ / name, text);
  }

  test::TempDir root_;
};

TEST(ControlGroups, NoLimitIsSeenWhereThereIsNone) {
  const GroupFiles machine("4:memory:/\n0::/a\n",
                           {{"memory/memory.limit_in_bytes", "9223372036854771712\n"},
                            {"a/memory.max", "max\n"},
                            {"a/cpu.max", "max 100000\n"},
                            {"other/memory.max", "100\n"}});
  EXPECT_EQ(machine.room(), std::nullopt);
  EXPECT_EQ(machine.cpus(), std::nullopt);
}

TEST(ControlGroups, TheAncestorWithTheLeastRoomCountsAndCachedFilesDoNot) {
  const GroupFiles machine(
      "0::/a/b/c\n",
      {{"a/memory.max", "1000\n"},
       {"a/memory.current", "990\n"},
       {"a/memory.stat", "anon 600\nfile 350\nshmem 100\ninactive_file 200\nactive_file 50\n"},
       {"a/cpu.max", "250000 100000\n"},
       {"a/b/memory.max", "500\n"},
       {"a/b/cpu.max", "800000 100000\n"},
       {"a/b/c/memory.max", "max\n"}});
  EXPECT_EQ(machine.room(), 260);
  EXPECT_EQ(machine.cpus(), 3);
}

TEST(ControlGroups, TheThrottlingLimitCounts) {
  EXPECT_EQ(GroupFiles("0::/\n", {{"memory.max", "max\n"}, {"memory.high", "70\n"}}).room(), 70);
}

TEST(ControlGroups, Version1IsReadWhereverTheMountBegins) {
  for (const std::string top : {"docker/abc/", ""}) {
    const GroupFiles machine(
        "5:cpu,cpuacct:/docker/abc/job\n4:memory:/docker/abc/job\n0::/\n",
        {{"memory/" + top + "job/memory.limit_in_bytes", "1000\n"},
         {"memory/" + top + "job/memory.usage_in_bytes", "900\n"},
         {"memory/" + top + "job/memory.stat",
          "cache 1\nhierarchical_memory_limit 950\ntotal_cache 700\ntotal_rss 200\n"},
         {"cpu,cpuacct/" + top + "cpu.cfs_quota_us", "150000\n"},
         {"cpu,cpuacct/" + top + "cpu.cfs_period_us", "100000\n"}});
    EXPECT_EQ(machine.room(), 750) << top;
    EXPECT_EQ(machine.cpus(), 2) << top;
  }
}

}  // namespace
}  // namespace minnow
