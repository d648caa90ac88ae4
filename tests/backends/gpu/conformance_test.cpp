// Every op but Linear on every back end, against the CPU at high precision.

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness.h"
#include "llm/decoder.h"

namespace minnow::gpu {
namespace {

using test::Integers;

class Conformance : public OnDevice {
 protected:
  // `on_cpu` is how many steps may fall back.
  void expect_agreement(int on_cpu = 0) {
    const Graph graph = c_.finish();
    Loaded loaded(*backend_, graph);
    const Program& program = loaded.executable->program();
    const Target device = backend_->targets().front();
    const auto fallbacks = std::ranges::count_if(program.steps, [&](int node) {
      return !device.supports(program.graph, program.graph.nodes[node]);
    });
    EXPECT_EQ(fallbacks, on_cpu);
    const std::vector<Floats> expected = test::execute(graph, {}, c_.inputs, {.fuse = false});
    EXPECT_TRUE(agree(loaded.run(0, c_.inputs), expected));
  }

  Case c_;
};
MINNOW_ON_EACH_DEVICE(Conformance);

TEST_P(Conformance, MatMul) {
  c_.check(c_.matmul(c_.random({2, 1, 3, 7}), c_.random({1, 3, 7, 5})));
  c_.check(c_.matmul(c_.random({33, 35}), c_.random({35, 66})));
  expect_agreement();
}

TEST_P(Conformance, Pictures) {
  const ValueId x = c_.random({2, 5, 6, 4});
  const Window padded{.kernel = {3, 3}, .pad_before = {1, 1}, .pad_after = {1, 1}};
  const Window sparse{{2, 3}, {2, 1}, {1, 2}, {0, 2}, {1, 0}};
  c_.check(c_.conv2d(x, {test::random_projection(5, 36, 1), padded}));
  c_.check(c_.conv2d(x, {unquantised(6, 12, Storage::kF16), sparse, 2}));
  c_.check(c_.conv2d(x, {quantised(3, 36, {.bits = 8, .block = 36}), padded}));
  c_.check(c_.conv2d(x, {quantised(3, 4, {.bits = 8, .block = 4}), {}}));
  c_.check(c_.unfold(x, sparse));
  using enum op::Resize::Filter;
  using enum op::Resize::Grid;
  c_.check(c_.resize(x, 10, 12, {kNearestFloor, kAsymmetric}));
  c_.check(c_.resize(x, 3, 7, {kLinear, kAlignCorners}));
  c_.check(c_.resize(x, 7, 4, {kCubic, kHalfPixel}));
  expect_agreement();
}

TEST_P(Conformance, Movement) {
  const ValueId x = c_.random({3, 4, 5});
  c_.check(c_.slice(x, 1, 3, 2, -2));
  c_.check(c_.transpose(x, {2, 0, 1}));
  c_.check(c_.broadcast(c_.random({4, 1}), {2, 4, 3}));
  c_.check(c_.concat({x, c_.random({3, 1, 5}), x}, 1));
  c_.check(c_.pad(x, {0, 1, 2}, {1, 0, 1}, PadMode::kConstant, c_.scalar(7)));
  c_.check(c_.gather(x, c_.given(Integers{3, -1, 0, -4}, {2, 2}), 1));
  c_.check(c_.gather(c_.floats({1, 2, 3}, {3}), c_.given(Integers{2, 0}, {2}), 0));
  c_.check(c_.gather_elements(c_.random({2, 4, 2}), c_.given(Integers{3, -1, 0, 2}, {2, 1, 2}), 1));
  expect_agreement();
}

TEST_P(Conformance, Rows) {
  const ValueId x = c_.random({3, 70});
  c_.check(c_.norm(x, {.rms = true, .epsilon = 1e-6F, .gain = test::random_floats(70, 1)}));
  c_.check(c_.norm(x, {.epsilon = 1e-5F, .bias = test::random_floats(70, 2)}));
  c_.check(c_.norm(c_.random({1, 1100}), {.rms = true, .gain = test::random_floats(1100, 3)}));
  c_.check(c_.softmax(x, -1));
  const ValueId heads = c_.random({3, 2, 12});
  c_.check(c_.rope(heads, c_.random({3, 8}), c_.random({3, 8})));
  c_.check(c_.rope(heads, c_.random({3, 12}), c_.random({3, 12}), {.interleaved = true}));
  for (int fn = 0; fn <= static_cast<int>(ReduceFn::kProduct); ++fn) {
    c_.check(c_.reduce(static_cast<ReduceFn>(fn), heads, fn % 3));
  }
  expect_agreement();
}

TEST_P(Conformance, TopK) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  const ValueId ties = c_.given(Floats{2, -infinity, 0, nan, -0.0F, 2, infinity, -3}, {1, 8});
  for (const auto& [values, places] : {c_.top_k(ties, -1, 8), c_.top_k(ties, -1, 8, false),
                                       c_.top_k(c_.random({3, 700}), -1, 5)}) {
    c_.check(values);
    c_.check(places);
  }
  expect_agreement();
}

TEST_P(Conformance, ADecodersBestLogitIsNanUnlessAllAreFinite) {
  const Dim rows = c_.symbol("rows");
  const ValueId x = c_.input(llm::kEmbeddingsInput, DType::kF32, {rows, 3});
  c_.output(llm::kLogitsOutput, c_.unary(UnaryFn::kNeg, x));
  const Program program = llm::compile_decoder(c_.finish(), {.targets = backend_->targets()});
  const auto runner = backend_->load(program, {})->new_runner();
  const Floats negated{5, 1, 1, 1, std::numeric_limits<float>::infinity(), 3};
  const Integers both{0, 1};
  const std::array<const void*, 3> inputs{negated.data(), both.data(), both.data()};
  runner->run({.symbols = std::array<int64_t, 3>{2, 2, 2}, .inputs = inputs});
  const std::span<const float> best =
      runner->floats(program.graph.find_output(llm::kBestLogitOutput));
  EXPECT_EQ(runner->ints(program.graph.find_output(llm::kBestTokenOutput))[0], 1);
  EXPECT_EQ(best[0], -1);
  EXPECT_TRUE(std::isnan(best[1]));
}

TEST_P(Conformance, LargeRowsGiveTheirBest) {
  c_.check(c_.top_k(c_.random({2, 50'000}), -1, 1).second);
  expect_agreement();
}

TEST_P(Conformance, UnaryFunctions) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const ValueId x = c_.given(
      Floats{-30, -7.3F, -2.5F, -1, -0.3F, -1e-4F, 0, 0.09F, 0.5F, 0.8F, 1.5F, 4, 25}, {13});
  for (int fn = 0; fn <= static_cast<int>(UnaryFn::kSilu); ++fn) {
    c_.check(c_.unary(static_cast<UnaryFn>(fn), x));
  }
  const ValueId angles = c_.given(Floats{1000.5F, 32767, -65535.25F, 131071}, {4});
  c_.check(c_.unary(UnaryFn::kSin, angles));
  c_.check(c_.unary(UnaryFn::kCos, angles));
  const ValueId extremes = c_.given(Floats{-1e4F, 1e4F, nan}, {3});
  for (const UnaryFn fn : {UnaryFn::kSigmoid, UnaryFn::kSilu, UnaryFn::kTanh, UnaryFn::kSoftplus,
                           UnaryFn::kGeluTanh}) {
    c_.check(c_.unary(fn, extremes));
  }
  c_.check(c_.cast(c_.given(Floats{-2.7F, 2.7F, 1e20F, -1e20F, nan}, {5}), DType::kI32));
  expect_agreement(12);
}

TEST_P(Conformance, BinaryFunctions) {
  const ValueId a = c_.given(Floats{-2.5F, -1, 0, 0.5F, 3}, {5, 1});
  const ValueId b = c_.given(Floats{-3, -0.5F, 0.5F, 2, 3, 4}, {6});
  const ValueId i = c_.given(Integers{-7, -1, 0, 6, 9}, {5, 1});
  const ValueId j = c_.given(Integers{-3, -1, 0, 2, 6}, {5});
  for (int code = 0; code <= static_cast<int>(BinaryFn::kShiftRight); ++code) {
    const auto fn = static_cast<BinaryFn>(code);
    if (takes_floats(fn)) c_.check(c_.binary(fn, a, b));
    c_.check(c_.binary(fn, i, j));
  }
  for (const UnaryFn fn : {UnaryFn::kAbs, UnaryFn::kNeg, UnaryFn::kSquare, UnaryFn::kSign}) {
    c_.check(c_.unary(fn, i));
  }
  const ValueId scaled = c_.add(c_.mul(c_.scalar(3), c_.cast(i, DType::kF32)), a);
  c_.check(c_.select(c_.binary(BinaryFn::kLess, scaled, c_.scalar(1)), c_.scalar(-5), scaled));
  expect_agreement(9);
}

TEST_P(Conformance, AttentionWithoutACache) {
  const auto attend = [&](int64_t rows, int64_t keys, int64_t size, int64_t value_size,
                          const op::Attention& options, ValueId mask = kNoValue) {
    c_.check(c_.attention(c_.random({rows, 2, size}), c_.random({keys, 1, size}),
                          c_.random({keys, 1, value_size}), options, mask));
  };
  attend(9, 70, 8, 8, {}, c_.random({9, 70}));
  attend(67, 67, 8, 4, {.rule = {.causal = true, .window = 2}, .sinks = {0.5F, -1}});
  attend(67, 67, 8, 4, {.rule = {.causal = true}, .cap = 0.5F});
  attend(11, 11, 8, 8, {.rule = {.causal = true, .causal_rows = 4}});
  attend(2, 3, 39, 261, {.scale = 0.7F});
  const float hidden = -std::numeric_limits<float>::infinity();
  attend(2, 2, 8, 8, {}, c_.given(Floats{hidden, hidden, 0, hidden}, {2, 2}));
  expect_agreement();
}

TEST_P(Conformance, OpsWithoutKernelsRunOnTheCpuBetweenOthers) {
  const ValueId x = c_.unary(UnaryFn::kAbs, c_.random({1, 4, 4, 2}));
  const ValueId rows = c_.reshape(x, {8, 4});
  const ValueId picks = c_.given(Integers{1, 0}, {2, 1});
  for (const ValueId result :
       {c_.cum_sum(rows, {}), c_.gather_nd(rows, picks), c_.gather_elements(rows, picks, 1),
        c_.scatter_nd(rows, picks, c_.random({2, 4})),
        c_.scatter_elements(rows, picks, c_.random({2, 1}), 0),
        c_.gather(c_.floats(test::random_floats(5000, 1), {5000}), picks, 0),
        c_.pad(rows, {1, 0}, {0, 1}, PadMode::kEdge, c_.scalar(0)),
        c_.pool(x, {.window = {.kernel = {2, 2}}}),
        c_.conv2d(x, {unquantised(2, 12, Storage::kF32), {.kernel = {2, 2}}, 1, true})}) {
    c_.check(c_.unary(UnaryFn::kNeg, result));
  }
  expect_agreement(9);
}

TEST_P(Conformance, SizesThatDependOnData) {
  const ValueId x = c_.random({9});
  const ValueId places = c_.non_zero(c_.binary(BinaryFn::kLess, x, c_.scalar(0)));
  c_.check(c_.unary(UnaryFn::kExp, c_.gather(x, places, 0)));
  const Graph graph = c_.finish();
  const std::vector<Floats> expected = test::execute(graph, {}, c_.inputs);
  ASSERT_FALSE(expected[0].empty());
  EXPECT_TRUE(agree(Loaded(*backend_, graph).run(0, c_.inputs), expected));
}

TEST_P(Conformance, AnIndexOutOfRangeIsAnErrorAndTheNextPassRuns) {
  const ValueId data = c_.given(Floats{5, 6}, {2});
  c_.check(c_.gather(data, c_.given(Integers{2}, {1}), 0));
  Loaded loaded(*backend_, c_.finish());
  EXPECT_TRUE(test::fails_with([&] { loaded.run(0, c_.inputs); }, {"index is outside"}));
  EXPECT_EQ(loaded.run(0, {Floats{5, 6}, Integers{1}})[0], Floats{6});
}

// It is too slow for an interpreter, which leaves out tests named Large*.
TEST_P(Conformance, LargeLaunchesAreSplit) {
  c_.check(c_.transpose(c_.random({2, 2'100'000}), {1, 0}));
  expect_agreement();
  EXPECT_EQ(driver_->counts.launches, 2);
}

}  // namespace
}  // namespace minnow::gpu
