#include "graph/builder.h"

#include <gtest/gtest.h>

#include "support/fixtures.h"

namespace minnow {
namespace {

using test::fails_with;
using Dims = std::vector<Dim>;

class Builder : public testing::Test {
 protected:
  GraphBuilder b;
  Dim rows = b.symbol("rows");
  ValueId x = b.input("x", DType::kF32, {1, rows, 12});
};

TEST_F(Builder, FoldsShapeArithmeticAway) {
  const ValueId shape = b.ints(b.shape(x), {3});
  const ValueId width = b.gather(shape, b.ints({-1}, {1}), 0);
  const ValueId heads = b.binary(BinaryFn::kDiv, width, b.ints({4}, {}));
  const ValueId wanted = b.concat({b.slice(shape, 0, 1, 1), heads, b.ints({-1}, {1})}, 0);
  b.output("y", b.reshape(x, b.read_ints(wanted)));
  const Graph graph = b.finish();
  EXPECT_EQ(graph.values[graph.outputs[0].value].shape, (Shape{rows, 3, 4}));
  EXPECT_EQ(graph.nodes.size(), 2);
}

TEST_F(Builder, FoldsMovesOfKnownTensors) {
  const ValueId table = b.ints({1, 2, 3, 4, 5, rows}, {2, 3});
  EXPECT_EQ(b.known_ints(b.transpose(table, {1, 0})), (Dims{1, 4, 2, 5, 3, rows}));
  EXPECT_EQ(b.known_ints(b.slice(table, 1, 2, 2, -2)), (Dims{3, 1, rows, 4}));
  EXPECT_EQ(b.known_ints(b.gather(table, b.ints({1, 1, 0}, {3}), 1)), (Dims{2, 2, 1, 5, 5, 4}));
  EXPECT_EQ(b.known_ints(b.concat({table, b.ints({7, 8}, {2, 1})}, 1)),
            (Dims{1, 2, 3, 7, 4, 5, rows, 8}));
  EXPECT_EQ(b.known_ints(b.reduce(ReduceFn::kProduct, table, 1)), (Dims{6, rows * 20}));
  EXPECT_EQ(b.known_ints(b.range(b.ints({7}, {}), b.ints({0}, {}), b.ints({-3}, {}))),
            (Dims{7, 4, 1}));
}

TEST_F(Builder, KeepsASizeKnownThroughFloats) {
  const ValueId doubled = b.mul(b.cast(b.ints({rows}, {}), DType::kF32), b.scalar(2));
  EXPECT_EQ(b.known_ints(b.cast(b.unary(UnaryFn::kFloor, doubled), DType::kI32)), Dims{rows * 2});
  EXPECT_EQ(b.shape(b.range(b.scalar(0), doubled, b.scalar(1))), Shape{rows * 2});
}

TEST_F(Builder, CancelsTransposesAcrossUnitAxes) {
  const ValueId there = b.reshape(b.transpose(x, {0, 2, 1}), {12, 1, rows, 1});
  EXPECT_EQ(b.graph().underlying(b.transpose(there, {3, 2, 1, 0})), x);
}

TEST_F(Builder, PicksAMaskPlaneWithoutComputingIt) {
  const MaskRule sliding{.causal = true, .window = 4};
  const ValueId planes = b.mask({{.causal = true}, sliding}, {2, 1, 1, rows, rows});
  EXPECT_EQ(b.known_mask(b.gather(planes, b.ints({1}, {}), 0)), sliding);
  EXPECT_FALSE(b.known_mask(planes));
}

TEST_F(Builder, RefusesOperandsThatDoNotFit) {
  const ValueId other = b.input("other", DType::kF32, {5});
  EXPECT_TRUE(fails_with([&] { b.add(x, other); }, {"[1, s0, 12]", "[5]", "broadcast"}));
  EXPECT_TRUE(fails_with([&] { b.reshape(other, {2, 3}); }, {"is 6 but should be 5"}));
  EXPECT_TRUE(fails_with([&] { b.slice(other, 0, 3, 3); }, {"element 5 of 5"}));
  EXPECT_TRUE(fails_with([&] { b.transpose(x, {0, 0, 1}); }, {"order"}));
  EXPECT_TRUE(fails_with([&] { b.softmax(x, 3); }, {"no axis 3"}));
  EXPECT_TRUE(fails_with([&] { b.norm(x, {.gain = {1, 2}}); }, {"12", "2"}));
  EXPECT_TRUE(fails_with([&] { b.gather(other, b.ints({5}, {}), 0); }, {"outside"}));
}

TEST(Matrix, ReadsEveryWidthFromTheMostSignificantBit) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kColumns = 2100;  // Rows start inside a byte, and span two pieces.
  for (int bits = 1; bits <= 8; ++bits) {
    const auto level = [&](int64_t i) { return static_cast<int>((i * 7 + i / 5) % (1 << bits)); };
    std::vector<uint8_t> stream(kRows * kColumns);
    for (int64_t bit = 0; bit < kRows * kColumns * bits; ++bit) {
      stream[bit / 8] |= (level(bit / bits) >> (bits - 1 - bit % bits) & 1) << (7 - bit % 8);
    }
    std::vector<float> scales(2 * kRows * kColumns / 7);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(i % 11);
    const Matrix matrix{
        "m",
        kRows,
        kColumns,
        Storage::kQuantised,
        Bytes(stream),
        {.bits = bits, .block = 7, .zero = 2, .scales = Bytes(scales), .has_offset = true}};
    matrix.validate();
    std::vector<float> read(kColumns);
    std::vector<float> fetched(kColumns);
    matrix.read_row(1, read);
    matrix.fetch_row(1, fetched);
    EXPECT_EQ(read, fetched);
    for (int64_t i = kColumns; i < 2 * kColumns; ++i) {
      ASSERT_EQ(read[i - kColumns], (level(i) - 2) * scales[i / 7 * 2 + 1] + scales[i / 7 * 2]);
    }
  }
}

}  // namespace
}  // namespace minnow
