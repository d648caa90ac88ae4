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

TEST_F(Fusion, UpdatesStayInAGatedLayerOnlyWhereEveryTargetAppliesThem) {
  const ValueId x = input({rows, 8});
  Projection gate = random_projection(6, 8, 1);
  gate.updates = {{random_projection(2, 8, 2).weight, random_projection(6, 2, 3).weight, 0.5F}};
  b.output("output", b.mul(b.unary(UnaryFn::kSilu, b.linear(x, gate)),
                           b.linear(x, random_projection(6, 8, 4))));
  const Graph graph = b.finish();
  const auto cpu = make_cpu_backend({});
  const Program kept = compile(graph, {.targets = cpu->targets()});
  EXPECT_EQ(kept.steps.size(), 1);
  const Program spelled = compile(graph, {.targets = {{.name = "other"}, cpu->targets()[0]}});
  EXPECT_EQ(count_ops<op::Linear>(spelled.graph), 2);

  const auto runner = cpu->load(kept, {.precision = Precision::kHigh})->new_runner();
  EXPECT_TRUE(all_close(run_pass(*runner, kept.graph, {kRows}, inputs)[0],
                        execute(graph, {kRows}, inputs, {.fuse = false})[0], 2e-5F));
}

TEST_F(Fusion, ANearMissRunsUnfusedAndSaysWhy) {
  const ValueId x = input({rows, 3, 8});
  const ValueId cos = input({rows, 1, 8});
  b.set_name("odd");
  const Program program = fused({spelled_rope(x, cos, input({rows, 3, 8}))});
  EXPECT_EQ(count_ops<op::Rope>(program.graph), 0);
  EXPECT_THAT(program.notes, testing::ElementsAre(testing::StartsWith("odd: not fused as RoPE")));
}

TEST_F(Fusion, RopeOfAdjacentPairsIsRecognised) {
  const ValueId x = b.reshape(input({1, rows, 3, 8}), {1, rows, 3, 4, 2});
  const ValueId even = b.reshape(b.slice(x, -1, 0, 1), {1, rows, 3, 4});
  const ValueId odd = b.reshape(b.slice(x, -1, 1, 1), {1, rows, 3, 4});
  const ValueId cos = input({rows, 1, 4});
  const ValueId sin = input({rows, 1, 4});
  const ValueId real = b.binary(BinaryFn::kSub, b.mul(even, cos), b.mul(sin, odd));
  const ValueId imaginary = b.add(b.mul(odd, cos), b.mul(even, sin));
  const Shape stacked{1, rows, 3, 4, 1};
  const ValueId y = b.concat({b.reshape(real, stacked), b.reshape(imaginary, stacked)}, -1);
  EXPECT_EQ(count_ops<op::Rope>(fused({y}).graph), 1);
}

TEST_F(Fusion, SpelledAttentionWithSharedHeadsIsOneStep) {
  const auto heads_first = [&](int64_t heads) {
    const ValueId x = b.transpose(input({1, rows, heads, 8}), {0, 2, 1, 3});
    const ValueId repeated = b.broadcast(b.reshape(x, {1, heads, 1, rows, 8}), {4 / heads, 1, 1});
    return b.reshape(repeated, {1, 4, rows, 8});
  };
  const ValueId q = b.mul(b.scalar(0.7F), heads_first(4));
  const ValueId product = b.matmul(q, b.transpose(heads_first(2), {0, 1, 3, 2}));
  const ValueId mask = b.mask({{.causal = true, .causal_rows = 3}}, {1, 1, rows, rows});
  const ValueId scores = b.add(mask, b.binary(BinaryFn::kDiv, product, b.scalar(2)));
  const ValueId y = b.matmul(b.softmax(scores, -1), heads_first(2));
  EXPECT_EQ(fused({b.transpose(y, {0, 2, 1, 3})}).steps.size(), 1);
}

TEST_F(Fusion, AMaskForEachHeadKeepsAttentionUnfused) {
  const ValueId q = input({2, rows, 8});
  const ValueId product = b.matmul(q, input({2, 8, rows}));
  const ValueId weights = b.softmax(b.add(product, input({2, rows, rows})), -1);
  const Program program = fused({b.matmul(weights, input({2, rows, 8}))});
  EXPECT_THAT(program.notes, testing::ElementsAre(testing::HasSubstr("not fused as attention")));
}

TEST_F(Fusion, AttentionTakesAMaskOfKeysAlone) {
  const ValueId q = input({2, rows, 8});
  const ValueId product = b.matmul(q, input({2, 8, rows}));
  const ValueId weights = b.softmax(b.add(product, input({1, 1, rows})), -1);
  EXPECT_EQ(count_ops<op::Attention>(fused({b.matmul(weights, input({2, rows, 8}))}).graph), 1);
}

TEST_F(Fusion, OneHotRowsTimesATableAreALookup) {
  // The ids run from -5 to 5, so some lie outside each of the two tables.
  const ValueId ids = b.cast(b.mul(input({rows, 2, 1}), b.scalar(6)), DType::kI32);
  std::vector<ValueId> products;
  for (const int64_t depth : {3, 10240}) {
    const ValueId places = b.range(b.ints({0}, {}), b.ints({depth}, {}), b.ints({1}, {}));
    const ValueId hits = b.transpose(b.binary(BinaryFn::kEqual, ids, places), {1, 0, 2});
    const ValueId tables = b.floats(random_floats(2 * depth * 4, 7), {2, depth, 4});
    products.push_back(b.matmul(b.cast(hits, DType::kF32), tables));
  }
  const Program program = fused(products);
  EXPECT_EQ(count_ops<op::MatMul>(program.graph), 0);
  EXPECT_EQ(count_ops<op::Gather>(program.graph), 2);
}

TEST_F(Fusion, AChannelNormBetweenTransposesIsOneStep) {
  const ValueId x = b.transpose(input({1, rows, 3, 6}), {0, 3, 1, 2});
  const ValueId total = b.reduce(ReduceFn::kSum, b.unary(UnaryFn::kSquare, x), 1);
  const ValueId length = b.binary(BinaryFn::kMax, b.unary(UnaryFn::kSqrt, total), b.scalar(1e-12F));
  const ValueId unit = b.binary(BinaryFn::kDiv, x, b.broadcast(length, b.shape(x)));
  const ValueId y = b.mul(b.mul(unit, b.scalar(3)), b.floats(random_floats(6, 9), {6, 1, 1}));
  EXPECT_EQ(fused({b.transpose(y, {0, 2, 3, 1})}).steps.size(), 1);
}

TEST_F(Fusion, RopeOfAdjacentPartnersIsOneStep) {
  const ValueId x = input({rows, 3, 8});
  const ValueId pairs = b.reshape(x, {rows, 3, 4, 2});
  const ValueId odd = b.unary(UnaryFn::kNeg, b.slice(pairs, -1, 1, 1));
  const ValueId partners = b.reshape(b.concat({odd, b.slice(pairs, -1, 0, 1)}, -1), b.shape(x));
  const ValueId direct = b.mul(x, input({rows, 1, 8}));
  EXPECT_EQ(fused({b.add(direct, b.mul(partners, input({rows, 1, 8})))}).steps.size(), 1);
}

TEST_F(Fusion, AClipThatWeakensTheMaskIsKept) {
  const auto attend = [&](float floor) {
    const ValueId q = input({2, rows, 8});
    const ValueId rule = b.mask({{.causal = true}}, {rows, rows});
    const ValueId mask = b.binary(BinaryFn::kMax, rule, b.scalar(floor));
    const ValueId weights = b.softmax(b.add(b.matmul(q, input({2, 8, rows})), mask), -1);
    return b.matmul(weights, q);
  };
  const Program program = fused({attend(-65504), attend(-2)});
  EXPECT_EQ(count_ops<op::Attention>(program.graph), 2);
  EXPECT_EQ(count_ops<op::Mask>(program.graph), 1);
}

TEST_F(Fusion, AGuardAgainstRowsThatSeeNothingIsKept) {
  const ValueId q = input({2, rows, 8});
  const ValueId hidden = b.mul(b.unary(UnaryFn::kAbs, input({rows, rows})), b.scalar(-INFINITY));
  const ValueId weights = b.softmax(b.add(b.matmul(q, input({2, 8, rows})), hidden), -1);
  const ValueId is_nan = b.binary(BinaryFn::kNotEqual, weights, weights);
  const Program program = fused({b.matmul(b.select(is_nan, b.scalar(0), weights), q)});
  EXPECT_THAT(program.notes, testing::ElementsAre(testing::HasSubstr("hides every key")));
}

TEST_F(Fusion, GeluInAnyOrderIsOneOpButANearMissIsNot) {
  const ValueId x = b.add(b.mul(input({rows, 16}), b.scalar(4)), b.scalar(0.5F));
  const auto one_plus_tanh = [&](ValueId cubic) {
    return b.add(b.scalar(1), b.unary(UnaryFn::kTanh, b.mul(b.scalar(0.7978846F), cubic)));
  };
  const auto by_power = [&](float coefficient) {
    const ValueId cube = b.binary(BinaryFn::kPow, x, b.scalar(3));
    return b.mul(b.mul(x, b.scalar(0.5F)),
                 one_plus_tanh(b.add(x, b.mul(cube, b.scalar(coefficient)))));
  };
  const ValueId square = b.mul(b.mul(b.scalar(0.044715F), x), x);
  const ValueId doubled = b.mul(one_plus_tanh(b.mul(b.add(square, b.scalar(1)), x)), x);
  const Program program = fused(
      {by_power(0.044715F), b.binary(BinaryFn::kDiv, doubled, b.scalar(2)), by_power(0.045F)});
  const auto is_gelu = [&](int output) {
    const auto* unary = program.graph.made_by<op::Unary>(program.graph.outputs[output].value);
    return unary != nullptr && unary->fn == UnaryFn::kGeluTanh;
  };
  EXPECT_TRUE(is_gelu(0));
  EXPECT_TRUE(is_gelu(1));
  EXPECT_FALSE(is_gelu(2));
}

TEST_F(Fusion, ASpelledRmsNormIsOneStep) {
  const ValueId x = input({rows, 6});
  const ValueId mean = b.reduce(ReduceFn::kMean, b.binary(BinaryFn::kPow, x, b.scalar(2)), -1);
  const ValueId scale = b.unary(UnaryFn::kRsqrt, b.add(mean, b.scalar(0.1F)));
  EXPECT_EQ(fused({b.mul(scale, x)}).steps.size(), 1);
}

TEST_F(Fusion, ALayerOnRepeatedRowsRunsOnce) {
  const ValueId repeated = b.reshape(b.broadcast(input({16}), {1, rows, 16}), {rows, 1, 1, 16});
  const ValueId y =
      b.reshape(b.linear(b.norm(repeated, {}), random_projection(8, 16, 1)), {rows, 8});
  const Program program = fused({b.add(y, input({rows, 8}))});
  EXPECT_EQ(count_ops<op::Broadcast>(program.graph), 0);
}

TEST_F(Fusion, OnlyIndicesThatRepeatPixelsBecomeAResize) {
  const ValueId x = input({rows, 3, 4});
  const auto upsampled = [&](float shift) {
    const auto coordinates = [&](const Dim& size, const Shape& shape) {
      const ValueId steps = b.range(b.ints({0}, {}), b.ints({size * 2}, {}), b.ints({1}, {}));
      const ValueId at = b.add(b.mul(b.cast(steps, DType::kF32), b.scalar(0.5F)), b.scalar(shift));
      return b.broadcast(b.reshape(b.cast(at, DType::kI32), shape), {rows * 2, 6, 1});
    };
    return b.gather_nd(x, b.concat({coordinates(rows, {-1, 1, 1}), coordinates(3, {-1, 1})}, 2));
  };
  const Program program = fused({upsampled(0), upsampled(-0.5F)});
  EXPECT_EQ(count_ops<op::Resize>(program.graph), 1);
  EXPECT_EQ(count_ops<op::GatherNd>(program.graph), 1);
}

TEST_F(Fusion, AGatedLayerWithItsResidualIsTwoSteps) {
  const ValueId x = input({1, rows, 16});
  const ValueId gate = b.linear(b.reshape(x, {rows, 16}), random_projection(24, 16, 1));
  const ValueId silu = b.reshape(b.mul(b.unary(UnaryFn::kSigmoid, gate), gate), {1, rows, 24});
  const ValueId hidden = b.mul(b.linear(x, random_projection(24, 16, 2)), silu);
  EXPECT_EQ(fused({b.add(x, b.linear(hidden, random_projection(16, 24, 3)))}).steps.size(), 2);
}

TEST_F(Fusion, EitherGeluGatesALayer) {
  const auto gated = [&](UnaryFn fn) {
    const ValueId x = input({rows, 16});
    const ValueId gate = b.unary(fn, b.linear(x, random_projection(24, 16, 1)));
    return b.mul(gate, b.linear(x, random_projection(24, 16, 2)));
  };
  EXPECT_EQ(fused({gated(UnaryFn::kGeluTanh), gated(UnaryFn::kGeluErf)}).steps.size(), 2);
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
