#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "backends/cpu/linear/packing_plan.h"
#include "backends/linear/harness.h"
#include "base/files.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDepth = 192;

class WeightCache : public testing::Test {
 protected:
  // What one load of a model did.
  struct Load {
    std::string tasks;
    std::string warnings;
  };

  // Half scales with no offset leave a matrix's end off a cache line.
  op::Linear model(const std::string& name, unsigned seed = 1, int64_t rows = 40) const {
    const Quantisation how{.block = 64, .zero = 8, .scale_storage = Storage::kF16};
    return {{projection(saved(quantised_matrix(rows, kDepth, how, seed), dir_ / name)),
             projection(float_matrix(5, kDepth))}};
  }

  // The result must equal that of streaming from the source.
  Load load(const op::Linear& linear) const {
    Load load;
    LoadOptions options{.cache_dir = cache_};
    options.monitor.on_warning = [&](std::string_view text) { load.warnings += text; };
    options.monitor.on_progress = [&](const Progress& progress) {
      if (progress.done == progress.total) (load.tasks += progress.task) += ";";
    };
    const Array x = Array::random({2, kDepth});
    const auto found = LinearLayers({linear}, options, default_isa(), 2).run({x});
    const auto expected = LinearLayers({linear}, {.stream_weights = true}).run({x});
    for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(found[i].values == expected[i].values);
    return load;
  }

  std::vector<fs::path> files(std::string_view extension = ".packed") const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::directory_iterator(cache_)) {
      if (extension.empty() || entry.path().extension() == extension) found.push_back(entry.path());
    }
    return found;
  }

  // Changes a byte in place, and puts the file's date back.
  static void flip(const fs::path& path, int64_t offset) {
    const auto date = fs::last_write_time(path);
    const char byte = static_cast<char>(read_file(path)[offset] ^ 0x10);
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(offset).put(byte);
    fs::last_write_time(path, date);
  }

  TempDir dir_;
  fs::path cache_ = dir_ / "模型 é" / "packed";
};

TEST_F(WeightCache, AWarmStartOnlyMaps) {
  const op::Linear linear = model("a", 1, 45000);
  EXPECT_EQ(load(linear).tasks, "Packing weights;");
  const Load warm = load(linear);
  EXPECT_EQ(warm.tasks + warm.warnings, "");
  EXPECT_LT(fs::file_size(files().at(0)), 1.02 * fs::file_size(dir_ / "a"));
}

TEST_F(WeightCache, AnyDamageIsNoticedAndMended) {
  const op::Linear linear = model("a");
  load(linear);
  const fs::path path = files().at(0);
  const std::string whole = read_file(path);
  const auto expect_mended = [&] {
    EXPECT_NE(load(linear).warnings.find("damaged"), std::string::npos);
    EXPECT_TRUE(read_file(path) == whole);
    EXPECT_EQ(load(linear).tasks, "");
  };
  const int64_t size = std::ssize(whole);
  for (const int64_t offset : {int64_t{0}, size / 2, size - 52, size - 30, size - 20, size - 1}) {
    // Restoring the date leaves only the time of the change to tell by, and clocks tick slowly.
    std::this_thread::sleep_for(std::chrono::milliseconds(12));
    flip(path, offset);
    expect_mended();
  }
  for (const int64_t length : {int64_t{0}, int64_t{5}, size - 1, size + 1}) {
    fs::resize_file(path, length);
    expect_mended();
  }
}

TEST_F(WeightCache, AFileThatWasOnlyTouchedIsCheckedOnce) {
  const op::Linear linear = model("a");
  load(linear);
  fs::last_write_time(files().at(0), fs::file_time_type::clock::now());
  EXPECT_EQ(load(linear).tasks, "Checking packed weights;");
  EXPECT_EQ(load(linear).tasks, "");
  write_file(files(".stamp").at(0), "junk");
  EXPECT_EQ(load(linear).tasks, "Checking packed weights;");
}

TEST_F(WeightCache, CachesOfChangedAndVanishedSourcesAreRemoved) {
  const op::Linear kept = model("kept", 1);
  load(kept);
  load(model("changed", 2));
  load(model("gone", 3));
  write_file(cache_ / "notes.packed", "not a cache");
  EXPECT_EQ(files().size(), 4);
  fs::remove(dir_ / "gone");
  EXPECT_EQ(load(model("changed", 4)).tasks, "Packing weights;");
  EXPECT_EQ(files().size(), 3);
  EXPECT_EQ(files(".stamp").size(), 2);
  EXPECT_EQ(load(kept).tasks, "");
}

TEST_F(WeightCache, AFolderThatCannotBeMadeMeansMemoryAndAWarning) {
  write_file(cache_.parent_path(), "a file in the way");
  EXPECT_NE(load(model("a")).warnings.find(cache_.string()), std::string::npos);
}

TEST_F(WeightCache, AFailedWriteMeansMemoryAndLeavesNothing) {
  const op::Linear linear = model("a");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const Load full = load(linear);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_NE(full.warnings.find("in memory"), std::string::npos);
  EXPECT_TRUE(files("").empty());
}

TEST_F(WeightCache, AnInterruptionLeavesNothing) {
  CancelToken token;
  token.cancel();
  const LoadOptions options{.cache_dir = cache_, .monitor = {.cancel = &token}};
  EXPECT_TRUE(
      fails_with([&] { const LinearLayers layer({model("a")}, options); }, {"interrupted"}));
  EXPECT_TRUE(files("").empty());
}

TEST_F(WeightCache, SeveralLoadersAtOnceShareOneFile) {
  const op::Linear linear = model("a", 1, 3000);
  std::vector<std::thread> loaders(4);
  for (std::thread& loader : loaders) {
    loader = std::thread([&] { EXPECT_EQ(load(linear).warnings, ""); });
  }
  for (std::thread& loader : loaders) loader.join();
  EXPECT_EQ(files("").size(), 2);
  EXPECT_EQ(load(linear).tasks.find("Packing"), std::string::npos);
}

TEST(PackingPlan, EqualMatricesShareAPlaceInAnyOrder) {
  const Matrix a = float_matrix(16, 8, Storage::kF32, 1);
  const Matrix twin = float_matrix(16, 8, Storage::kF32, 1);
  const Matrix b = float_matrix(16, 8, Storage::kF32, 2);
  const cpu::PackingPlan plan(std::vector{&a, &b, &twin, &a});
  EXPECT_EQ(plan.size(), a.stored_bytes() + b.stored_bytes());
  EXPECT_EQ(plan.offset_of(a), plan.offset_of(twin));
  EXPECT_EQ(plan.key(), cpu::PackingPlan(std::vector{&b, &a}).key());
  EXPECT_NE(plan.key(), cpu::PackingPlan(std::vector{&a}).key());
}

}  // namespace
}  // namespace minnow::test
