#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "base/error.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

TEST(ThreadPool, RunsEachTileOnceEvenWithMoreThreadsThanCores) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    for (int tiles = 0; tiles < 300; ++tiles) {
      std::vector<int> runs(tiles);
      std::vector<int> by_thread(threads);
      pool.run(tiles, [&](int64_t tile, int thread) {
        ++runs[tile];
        ++by_thread[thread];
      });
      ASSERT_EQ(runs, std::vector<int>(tiles, 1));
    }
  }
}

TEST(ThreadPool, OthersTakeOverTheTilesOfAStalledThread) {
  ThreadPool pool(2);
  std::atomic<int> finished{0};
  pool.run(40, [&](int64_t tile, int /*thread*/) {
    while (tile == 0 && finished < 39) std::this_thread::yield();
    ++finished;
  });
  EXPECT_EQ(finished, 40);
}

TEST(ThreadPool, MemoryToReadAheadMayBeFreed) {
  ThreadPool pool(3);
  std::atomic<int64_t> sum{0};
  for (int job = 0; job < 20; ++job) {
    pool.run(10, [&](int64_t tile, int thread) {
      pool.read_ahead(thread, std::vector<std::byte>(1 << 20));
      sum += tile;
    });
  }
  EXPECT_EQ(sum, 20 * 45);
}

TEST(ThreadPool, PassesOnAFailureAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail_one = [](int64_t tile, int /*thread*/) {
    if (tile == 77) throw Error(ErrorCode::kNumeric, "tile {}", tile);
  };
  EXPECT_TRUE(test::fails_with([&] { pool.run(100, fail_one); }, {"tile 77"}));
  std::atomic<int64_t> covered{0};
  pool.run_ranges(1001, 10, [&](int64_t begin, int64_t end, int) { covered += end - begin; });
  EXPECT_EQ(covered, 1001);
  EXPECT_TRUE(test::fails_with([] { const ThreadPool none(0); }, {"from 1 to"}));
}

TEST(ThreadPool, FlushesSubnormalsInTilesAlone) {
  ThreadPool pool(2);
  volatile float tiny = 1e-38F;
  std::vector<float> products(64, 1);
  pool.run(64, [&](int64_t tile, int /*thread*/) { products[tile] = tiny * 0.01F; });
  EXPECT_EQ(products, std::vector<float>(64, 0));
  EXPECT_GT(tiny * 0.01F, 0);
}

}  // namespace
}  // namespace minnow
