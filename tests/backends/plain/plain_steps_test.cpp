// Edges and threading. Ordinary results are compared with MNN's in tests/python/test_mnn_ops.py.

#include <cmath>
#include <limits>

#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

using test::execute;
using test::Floats;
using test::Integers;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class PlainSteps : public testing::Test {
 protected:
  ValueId floats(Shape shape, Floats elements) {
    inputs_.emplace_back(std::move(elements));
    return builder.input("floats", DType::kF32, std::move(shape));
  }

  ValueId integers(Shape shape, Integers elements) {
    inputs_.emplace_back(std::move(elements));
    return builder.input("integers", DType::kI32, std::move(shape));
  }

  std::vector<Floats> run(const std::vector<ValueId>& results, int threads = 1) {
    GraphBuilder copy(builder.graph());
    for (const ValueId result : results) copy.output("result", result);
    return execute(copy.finish(), {}, inputs_, {.threads = threads});
  }

  Floats run_one(ValueId result) { return run({result})[0]; }

  GraphBuilder builder;

 private:
  std::vector<test::Elements> inputs_;
};

TEST_F(PlainSteps, PaddingMayBeLongerThanTheAxisOrNegative) {
  const ValueId x = integers({3}, {1, 2, 3});
  const auto pad = [&](int before, int after, PadMode mode) {
    return run_one(builder.pad(x, {before}, {after}, mode, builder.ints({9}, {})));
  };
  EXPECT_EQ(pad(5, 3, PadMode::kReflect), (Floats{2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2}));
  EXPECT_EQ(pad(4, 4, PadMode::kSymmetric), (Floats{3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1}));
  EXPECT_EQ(pad(-1, 2, PadMode::kEdge), (Floats{2, 3, 3, 3}));
  EXPECT_EQ(pad(1, -2, PadMode::kConstant), (Floats{9, 1}));
}

TEST_F(PlainSteps, NegativeIndicesCountFromTheEnd) {
  const ValueId data = floats({2, 2}, {1, 2, 3, 4});
  const ValueId indices = integers({1, 2}, {-1, -2});
  EXPECT_EQ(run_one(builder.gather_nd(data, indices)), Floats{3});
  EXPECT_EQ(run_one(builder.gather_elements(data, indices, 0)), (Floats{3, 2}));
  EXPECT_EQ(run_one(builder.scatter_nd(data, indices, builder.scalar(9))), (Floats{1, 2, 9, 4}));
}

TEST_F(PlainSteps, IndicesOutOfRangeAreErrors) {
  const ValueId data = floats({2, 2}, {1, 2, 3, 4});
  const ValueId indices = integers({1, 2}, {0, 2});
  const ValueId too_wide = integers({1, 3}, {0, 0, 0});
  const ValueId updates = floats({1, 2}, {5, 6});
  for (const ValueId result :
       {builder.gather_nd(data, indices), builder.gather_elements(data, indices, 1),
        builder.gather_elements(data, too_wide, 0),
        builder.scatter_nd(data, indices, builder.scalar(9)),
        builder.scatter_elements(data, indices, updates, 1)}) {
    EXPECT_TRUE(test::fails_with([&] { run_one(result); }, {"index 2", "axis of 2"}));
  }
}

TEST_F(PlainSteps, RepeatedIndicesApplyInOrder) {
  const ValueId data = integers({2}, {10, 20});
  const ValueId indices = integers({3}, {1, 1, 1});
  const ValueId updates = integers({3}, {2, 3, 4});
  EXPECT_EQ(run_one(builder.scatter_elements(data, indices, updates, 0)), (Floats{10, 4}));
  EXPECT_EQ(run_one(builder.scatter_elements(data, indices, updates, 0, BinaryFn::kMul)),
            (Floats{10, 480}));
}

TEST_F(PlainSteps, ReducingNothingGivesTheIdentity) {
  const ValueId x = floats({0, 2}, {});
  EXPECT_EQ(run_one(builder.reduce(ReduceFn::kSum, x, 0)), (Floats{0, 0}));
  EXPECT_EQ(run_one(builder.reduce(ReduceFn::kProduct, x, 0)), (Floats{1, 1}));
  EXPECT_EQ(run_one(builder.reduce(ReduceFn::kMax, x, 0)), (Floats{-kInfinity, -kInfinity}));
}

TEST_F(PlainSteps, NotANumberIsNeverHidden) {
  const ValueId x = floats({4}, {1, NAN, 0, 3});
  EXPECT_TRUE(std::isnan(run_one(builder.reduce(ReduceFn::kMin, x, 0))[0]));
  EXPECT_EQ(run_one(builder.top_k(x, 0, 3).second), (Floats{1, 3, 0}));
  EXPECT_EQ(run_one(builder.non_zero(x)), (Floats{0, 1, 3}));
}

TEST_F(PlainSteps, TheLowerIndexWinsATie) {
  const ValueId x = integers({5}, {2, 7, 2, 7, 2});
  EXPECT_EQ(run_one(builder.top_k(x, 0, 3).second), (Floats{1, 3, 0}));
  EXPECT_EQ(run_one(builder.top_k(x, 0, 2, false).second), (Floats{0, 2}));
}

TEST_F(PlainSteps, CubicResizingRepeatsTheEdge) {
  const ValueId x = floats({1, 1, 2, 1}, {0, 256});
  const op::Resize options{op::Resize::Filter::kCubic, op::Resize::Grid::kHalfPixel};
  // At a quarter of a pixel, Keys' kernel with a = -3/4 is (-27, 225, 67, -9) / 256.
  EXPECT_EQ(run_one(builder.resize(x, 1, 4, options)), (Floats{-27, 58, 198, 283}));
}

TEST_F(PlainSteps, LongLinesAreReducedInPieces) {
  constexpr int kWidth = 2500;
  const Floats values = test::random_floats(2 * 3 * kWidth, 1);
  const Floats sums = run_one(builder.reduce(ReduceFn::kSum, floats({2, 3, kWidth}, values), 1));
  ASSERT_EQ(sums.size(), 2U * kWidth);
  for (int i = 0; i < 2 * kWidth; ++i) {
    const float* line = &values[i / kWidth * 3 * kWidth + i % kWidth];
    ASSERT_EQ(sums[i], line[0] + line[kWidth] + line[2 * kWidth]) << i;
  }
}

TEST_F(PlainSteps, ResultsDoNotDependOnThreads) {
  const ValueId x = floats({2, 37, 41, 19}, test::random_floats(2 * 37 * 41 * 19, 2));
  const Window window{{3, 2}, {2, 1}, {1, 2}, {1, 1}, {0, 2}};
  const ValueId order = builder.top_k(x, 3, 5).second;
  const std::vector<ValueId> results{
      order,
      builder.gather_elements(x, order, 3),
      builder.gather_nd(builder.reshape(x, {19, -1, 37}), builder.reshape(order, {-1, 2})),
      builder.pad(x, {0, 2, 1, 0}, {0, 0, 3, 0}, PadMode::kReflect, builder.scalar(0)),
      builder.reduce(ReduceFn::kMean, x, 1),
      builder.reduce(ReduceFn::kSum, x, 3),
      builder.cum_sum(x, {2}),
      builder.unfold(x, window),
      builder.pool(x, {ReduceFn::kMean, window}),
      builder.resize(x, 50, 30, {op::Resize::Filter::kLinear})};
  EXPECT_TRUE(run(results, 1) == run(results, 3));
}

}  // namespace
}  // namespace minnow
