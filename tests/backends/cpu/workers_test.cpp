#include "backends/cpu/workers.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "backends/cpu/cpu_backend.h"

namespace minnow::cpu {
namespace {

TEST(Workers, OfOneCrewHaveTheSameThreads) {
  const auto crew = std::make_shared<Crew>();
  Workers one(2, 0, crew);
  Workers other(3, 2, crew);
  const Turn outer(one);
  const Turn inner(other);
  EXPECT_EQ(&inner.pool(/*decoding=*/true), &outer.pool());
  EXPECT_EQ(inner.pool().size(), 3);
}

TEST(Workers, ALongTurnGivesWay) {
  Workers workers(1);
  std::atomic<bool> served{false};
  std::jthread rival;
  Turn turn(workers);
  rival = std::jthread([&] {
    const Turn brief(workers);
    served = true;
  });
  int64_t steps = 0;
  for (; !served; ++steps) turn.give_way();
  EXPECT_GT(steps, 0);
}

TEST(Workers, BackEndsThatShareThreadsNeverRunTogether) {
  std::atomic<int> inside{0};
  std::atomic<int> overlaps{0};
  const auto take_turns = [&](int threads) {
    const auto backend = make_cpu_backend({.threads = threads, .shares_threads = true});
    for (int turn = 0; turn < 50; ++turn) {
      backend->in_one_turn([&] {
        overlaps += inside++;
        std::this_thread::yield();
        --inside;
      });
    }
  };
  {
    const std::jthread first(take_turns, 1);
    const std::jthread second(take_turns, 2);
  }
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace minnow::cpu
