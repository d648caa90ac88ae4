#include <algorithm>
#include <numeric>
#include <thread>

#include "base/half.h"
#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

Floats counting(int64_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

TEST(Movement, EveryOrderOfFourAxesTransposes) {
  const std::array<int64_t, 4> extents{3, 37, 2, 70};
  const std::array<int64_t, 4> strides{37 * 2 * 70, 2 * 70, 70, 1};
  std::vector<int> order{0, 1, 2, 3};
  do {
    GraphBuilder b;
    b.output("y", b.transpose(b.input("x", DType::kF32, {extents.begin(), extents.end()}), order));
    const Floats y = execute(b.finish(), {}, {counting(3 * strides[0])}, {.threads = 3})[0];
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      int64_t source = 0;
      for (int64_t axis = 3, rest = i; axis >= 0; rest /= extents[order[axis--]]) {
        source += rest % extents[order[axis]] * strides[order[axis]];
      }
      ASSERT_EQ(y[i], source);
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST(Movement, SlicesJoinsRepeatsAndGathers) {
  GraphBuilder b;
  const Dim rows = b.symbol("rows");
  const ValueId x = b.input("x", DType::kF32, {rows, 3});
  const ValueId indices = b.input("indices", DType::kI32, {2});
  const std::vector halves{float_to_half(1), float_to_half(2), float_to_half(3)};
  b.output("reversed", b.slice(x, 0, rows - 1, rows, -1));
  b.output("joined", b.concat({x, b.slice(x, 1, 1, 1)}, 1));
  b.output("repeated", b.broadcast(b.slice(x, 1, 2, 1), {2, 1, 2}));
  b.output("gathered", b.gather(x, indices, 1));
  b.output("stored", b.gather(b.constant(Storage::kF16, {3}, Bytes(halves)), indices, 0));
  b.output("size", b.ints({rows * 2}, {}));
  const Graph graph = b.finish();
  EXPECT_EQ(execute(graph, {2}, {counting(6), Integers{-1, 0}}),
            (std::vector<Floats>{{3, 4, 5, 0, 1, 2},
                                 {0, 1, 2, 1, 3, 4, 5, 4},
                                 {2, 2, 5, 5, 2, 2, 5, 5},
                                 {2, 0, 5, 3},
                                 {3, 1},
                                 {4}}));
  EXPECT_TRUE(fails_with([&] { (void)execute(graph, {2}, {counting(6), Integers{3, 0}}); },
                         {"index 3", "axis of 3"}));
}

TEST(Elementwise, BroadcastsBothWaysOnAnyNumberOfThreads) {
  GraphBuilder b;
  const ValueId a = b.input("a", DType::kF32, {5, 1, 1300});
  b.output("y", b.binary(BinaryFn::kSub, a, b.input("b", DType::kF32, {7, 1})));
  const Graph graph = b.finish();
  for (const int threads : {1, 4}) {
    const Floats y = execute(graph, {}, {counting(5 * 1300), counting(7)}, {.threads = threads})[0];
    for (int i = 0; i < 5 * 7 * 1300; ++i) {
      const int expected = i / (7 * 1300) * 1300 + i % 1300 - i / 1300 % 7;
      ASSERT_EQ(y[i], expected);
    }
  }
}

TEST(Mask, IsComputedWhenAnotherOpReadsIt) {
  GraphBuilder b;
  b.output("y", b.unary(UnaryFn::kExp,
                        b.mask({{.causal = true, .window = 2}, {.causal = true, .causal_rows = 1}},
                               {2, 3, 3})));
  EXPECT_EQ(execute(b.finish(), {}, {})[0],
            (Floats{1, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1}));
}

TEST(Runner, FollowsShapesThatDependOnData) {
  GraphBuilder b;
  const ValueId x = b.input("x", DType::kF32, {5});
  b.output("y", b.mul(b.gather_nd(x, b.non_zero(x)), b.scalar(2)));
  const auto runner = make_cpu_backend({.threads = 1})->load(compile(b.finish()), {})->new_runner();
  const auto run = [&](const Floats& input) {
    runner->run({.inputs = std::array<const void*, 1>{input.data()}});
    return Floats(runner->floats(0).begin(), runner->floats(0).end());
  };
  EXPECT_EQ(run({0, 3, 0, 0, 0}), Floats{6});
  EXPECT_EQ(run({0, 0, 0, 0, 0}), Floats{});
  EXPECT_EQ(run({1, 2, 0, 4, 5}), (Floats{2, 4, 8, 10}));
}

TEST(Runner, ChecksWhatTheShapeRulesLeftOpen) {
  GraphBuilder b;
  const ValueId x = b.input("x", DType::kF32, {b.symbol("rows")});
  b.set_name("pairs");
  b.output("y", b.reshape(x, {-1, 2}));
  const Graph graph = b.finish();
  EXPECT_EQ(execute(graph, {4}, {counting(4)})[0], counting(4));
  EXPECT_TRUE(fails_with([&] { (void)execute(graph, {5}, {counting(5)}); }, {"pairs", "4", "5"}));
}

TEST(Runner, RunnersOnSeveralThreadsShareOneExecutable) {
  GraphBuilder b;
  const ValueId x = b.input("x", DType::kF32, {64, 300});
  b.output("y", b.softmax(b.linear(x, random_projection(200, 300, 1)), -1));
  const Graph graph = b.finish();
  const auto executable = make_cpu_backend({.threads = 2})->load(compile(graph), {});
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (uint32_t seed = 0; seed < 3; ++seed) {
    callers.emplace_back([&, seed] {
      const Floats input = random_floats(64 * 300, seed);
      const Floats alone = execute(graph, {}, {input})[0];
      const auto runner = executable->new_runner();
      for (int pass = 0; pass < 20; ++pass) {
        runner->run({.inputs = std::array<const void*, 1>{input.data()}});
        EXPECT_TRUE(all_close(runner->floats(0), alone, 0));
      }
    });
  }
}

}  // namespace
}  // namespace minnow::test
