#include <gmock/gmock.h>

#include <cmath>

#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

constexpr int64_t kRows = 5;

class Fusion : public testing::Test {
 protected:
  ValueId input(const Shape& shape) {
    const int64_t count = product(shape).evaluate(std::array{kRows});
    inputs.emplace_back(random_floats(count, inputs.size()));
    return b.input("input", DType::kF32, shape);
  }

  // Returns the fused program, having checked that it computes what the plain one does.
  Program fused(const std::vector<ValueId>& outputs) {
    for (const ValueId output : outputs) b.output("output", output);
    const Graph graph = b.finish();
    const auto expected = execute(graph, {kRows}, inputs, {.fuse = false});
    const auto actual = execute(graph, {kRows}, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(all_close(actual[i], expected[i], 2e-5F));
    return compile(graph);
  }

  ValueId spelled_rope(ValueId x, ValueId cos, ValueId sin) {
    const Dim half = floor_div(b.extent(x, -1), 2);
    const ValueId upper = b.unary(UnaryFn::kNeg, b.slice(x, -1, half, half));
    return b.add(b.mul(sin, b.concat({upper, b.slice(x, -1, 0, half)}, -1)), b.mul(x, cos));
  }

  GraphBuilder b;
  Dim rows = b.symbol("rows");
  std::vector<Elements> inputs;
};

TEST_F(Fusion, PartialRopeIsOneStep) {
  const ValueId x = input({1, rows, 3, 24});
  const ValueId cos = input({1, rows, 1, 8});
  const ValueId front = spelled_rope(b.slice(x, -1, 0, 8), cos, input({1, rows, 1, 8}));
  const Program program = fused({b.concat({front, b.slice(x, -1, 8, 16)}, -1)});
  EXPECT_EQ(count_ops<op::Rope>(program.graph), 1);
  EXPECT_EQ(program.steps.size(), 1);
}

TEST_F(Fusion, RopeWithHeadsFirstAbsorbsItsTransposes) {
  const ValueId x = b.transpose(input({1, rows, 3, 8}), {0, 2, 1, 3});
  const ValueId cos = input({rows, 8});
  EXPECT_EQ(fused({b.transpose(spelled_rope(x, cos, input({rows, 8})), {0, 2, 1, 3})}).steps.size(),
            1);
}

TEST_F(Fusion, ANearMissRunsUnfusedAndSaysWhy) {
  const ValueId x = input({rows, 3, 8});
  const ValueId cos = input({rows, 1, 8});
  b.set_name("odd");
  const Program program = fused({spelled_rope(x, cos, input({rows, 3, 8}))});
  EXPECT_EQ(count_ops<op::Rope>(program.graph), 0);
  EXPECT_THAT(program.notes, testing::ElementsAre(testing::StartsWith("odd: not fused as RoPE")));
}

TEST_F(Fusion, AGatedLayerWithItsResidualIsTwoSteps) {
  const ValueId x = input({1, rows, 16});
  const ValueId gate = b.linear(b.reshape(x, {rows, 16}), random_projection(24, 16, 1));
  const ValueId silu = b.reshape(b.mul(b.unary(UnaryFn::kSigmoid, gate), gate), {1, rows, 24});
  const ValueId hidden = b.mul(b.linear(x, random_projection(24, 16, 2)), silu);
  EXPECT_EQ(fused({b.add(x, b.linear(hidden, random_projection(16, 24, 3)))}).steps.size(), 2);
}

TEST_F(Fusion, SiblingsJoinAndAResultThatIsAlsoAnOutputSurvives) {
  const ValueId x = input({rows, 16});
  const ValueId first = b.linear(x, random_projection(16, 16, 1));
  const Program program = fused({b.add(first, x), first, b.linear(x, random_projection(7, 16, 2))});
  EXPECT_EQ(count_ops<op::Linear>(program.graph), 1);
}

TEST_F(Fusion, ElementwiseOpsJoinAcrossReshapesAndTypes) {
  const ValueId x = input({rows, 700});
  const ValueId scaled = b.reshape(b.mul(b.unary(UnaryFn::kTanh, x), b.scalar(3)), {rows, 7, 100});
  const ValueId above = b.binary(BinaryFn::kGreater, scaled, input({7, 1}));
  const ValueId chosen = b.select(above, scaled, b.cast(above, DType::kF32));
  EXPECT_EQ(fused({b.add(chosen, input({100}))}).steps.size(), 1);
}

TEST_F(Fusion, ALongChainIsCutAtTheRegisterLimit) {
  ValueId x = input({rows, 9});
  for (int i = 0; i < 60; ++i) x = b.unary(UnaryFn::kSin, b.add(x, input({9})));
  EXPECT_LE(fused({x}).steps.size(), 9);
}

TEST_F(Fusion, SoftplusDoesNotOverflowEvenUnfused) {
  const ValueId x = b.input("x", DType::kF32, {2});
  b.output("y", b.unary(UnaryFn::kLog, b.add(b.unary(UnaryFn::kExp, x), b.scalar(1))));
  EXPECT_TRUE(all_close(execute(b.finish(), {1}, {Floats{0, 200}}, {.fuse = false})[0],
                        Floats{std::log(2.0F), 200}, 1e-6F));
}

}  // namespace
}  // namespace minnow::test
