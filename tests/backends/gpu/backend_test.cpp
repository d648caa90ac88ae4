#include "backends/gpu/driver_support.h"
#include "base/files.h"
#include "harness.h"

namespace minnow::gpu {
namespace {

namespace fs = std::filesystem;

TEST(SelfTest, RefusesADriverThatReturnsGarbageEveryTime) {
  const auto driver = std::make_shared<SpyDriver>();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(
        test::fails_with([&] { (void)make_gpu_backend(driver, 1); }, {"Idle", "self-test"}));
  }
}

TEST(BestDevice, IsHardwareThenDiscreteThenLargest) {
  const std::vector<DeviceInfo> devices{{.kind = DeviceKind::kSoftware, .memory_bytes = 64},
                                        {.kind = DeviceKind::kIntegrated, .memory_bytes = 32},
                                        {.kind = DeviceKind::kDiscrete, .memory_bytes = 4},
                                        {.kind = DeviceKind::kDiscrete, .memory_bytes = 8}};
  EXPECT_EQ(best_device(devices), 3);
  EXPECT_EQ(best_device(std::span(devices).first(2)), 1);
}

TEST(DriverCache, IgnoresDamageAndFoldersThatCannotBeWritten) {
  const test::TempDir folder;
  write_cached(folder.path(), "entry", "two\nlines");
  EXPECT_EQ(read_cached(folder.path(), "entry"), "two\nlines");
  write_cached(folder / "entry", "inside a file", "x");
  EXPECT_FALSE(read_cached(folder / "entry", "inside a file"));
  write_file(folder / "entry", read_file(folder / "entry") + "!");
  EXPECT_FALSE(read_cached(folder.path(), "entry"));
  EXPECT_NE(cache_folder("root", {.driver = "1"}, 0), cache_folder("root", {.driver = "2"}, 0));
}

class FirstUse : public OnDevice {
 protected:
  static std::vector<Floats> multiply(Backend& backend) {
    Case c;
    c.check(c.linear(c.random({1, 320}), quantised(37, 320, {.block = 32})));
    return Loaded(backend, c.finish()).run(0, c.inputs);
  }
};
MINNOW_ON_EACH_DEVICE(FirstUse);

TEST_P(FirstUse, TheSelfTestRunsOnce) {
  const auto driver = std::make_shared<SpyDriver>(driver_);
  (void)make_gpu_backend(driver, 1);
  EXPECT_EQ(driver->counts.kernels["attention"], 2);
  driver->counts = {};
  (void)make_gpu_backend(driver, 1);
  EXPECT_EQ(driver->counts.submissions, 0);
}

TEST_P(FirstUse, AKernelsOwnLimitOnThreadsChangesNoBitOfAProduct) {
  Case c;
  for (const int rows : {3, 70}) {
    c.check(c.linear(c.random({rows, 1120}), quantised(37, 1120, {.block = 32})));
  }
  const Graph graph = c.finish();
  const auto run = [&] {
    return Loaded(*trusting(driver_, "gemv-256x32x2"), graph).run(0, c.inputs);
  };
  const std::vector<Floats> expected = run();
  driver_->kernel_threads = 64;
  EXPECT_EQ(run(), expected);
}

TEST_P(FirstUse, EveryShapeAgreesWithTheCpu) {
  constexpr int64_t kDepth = 131 * 32;
  Case c;
  c.check(c.linear(c.norm(c.random({1, kDepth}), {.rms = true}),
                   quantised(150, kDepth, {.block = 32, .zero = 8})));
  const Graph graph = c.finish();
  const std::vector<Floats> expected = test::execute(graph, {}, c.inputs);
  for (const GemvShape& shape : kGemvShapes) {
    const Variants variants{.gemv = shape, .subgroups = driver_->claims.subgroup_size > 1};
    if (!offers(driver_->claims, variants)) continue;
    Loaded loaded(*trusting(driver_, to_words(variants)), graph);
    EXPECT_TRUE(agree(loaded.run(0, c.inputs), expected)) << to_words(variants);
  }
}

TEST_P(FirstUse, CompiledKernelsAreReadBackUnlessDamaged) {
  const test::TempDir root;
  const auto run_afresh = [&] {
    return multiply(*trusting(std::make_shared<SpyDriver>(open(root.path()))));
  };
  const std::vector<Floats> expected = multiply(*backend_);
  EXPECT_EQ(run_afresh(), expected);
  const fs::path entry = *fs::directory_iterator(open(root.path())->cache_dir());
  const fs::file_time_type long_ago = fs::last_write_time(entry) - std::chrono::hours(1);
  fs::last_write_time(entry, long_ago);
  EXPECT_EQ(run_afresh(), expected);
  EXPECT_EQ(fs::last_write_time(entry), long_ago);

  fs::resize_file(entry, fs::file_size(entry) - 1);
  EXPECT_EQ(run_afresh(), expected);
  EXPECT_TRUE(read_cached(entry.parent_path(), entry.filename().string()));
}

}  // namespace
}  // namespace minnow::gpu
