// Linear in every variant, against the CPU at high precision.

#include <cmath>

#include "harness.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kDeep = 131 * 32;  // More units than any work-group takes at once.

class Products : public OnDevice {
 protected:
  // Bytes keep an input to a part in 254 of its unit's largest, and halves to a part in 2048.
  [[nodiscard]] float tolerance() const {
    return variants_.gemv_dots ? 2e-2F : variants_.rounds() ? 2e-3F : 2e-5F;
  }

  void expect_agreement(bool stream_weights = false) {
    const Graph graph = c_.finish();
    Loaded loaded(*backend_, graph, {.stream_weights = stream_weights}, Precision::kLow);
    const std::vector<Floats> expected = test::execute(graph, {}, c_.inputs, {.fuse = false});
    EXPECT_TRUE(agree(loaded.run(0, c_.inputs), expected, tolerance()));
  }

  [[nodiscard]] int launches_of(std::string_view family) const {
    int launches = 0;
    for (const auto& [name, count] : driver_->counts.kernels) {
      launches += name.starts_with(family) ? count : 0;
    }
    return launches;
  }

  // Layers of one input, a gated pair, and a layer with a residual.
  void add_layers(int64_t rows, const std::function<Projection(int64_t, uint32_t)>& layer) {
    const int64_t depth = layer(1, 1).weight->columns;
    const ValueId x = c_.random({rows, depth});
    for (const int outputs : {5, 9, 1, 2, 3}) c_.check(c_.linear(x, layer(outputs, outputs)));
    const ValueId y = c_.random({rows, depth});
    c_.check(
        c_.mul(c_.unary(UnaryFn::kSilu, c_.linear(y, layer(35, 6))), c_.linear(y, layer(35, 7))));
    c_.check(c_.add(c_.linear(c_.random({rows, depth}), layer(7, 8)), c_.random({rows, 7})));
  }

  void add_quantised(int64_t rows, int64_t depth, const Quantisation& how) {
    add_layers(
        rows, [&](int64_t outputs, uint32_t seed) { return quantised(outputs, depth, how, seed); });
  }

  Case c_;
};
MINNOW_WITH_EACH_VARIANT(Products);

TEST_P(Products, FourBitWeights) {
  for (const int rows : {1, 2, 3, 11, 65})
    add_quantised(rows, 64, {.block = 32, .zero = 8, .has_offset = true});
  add_quantised(1, 320, {.block = 64, .scale_storage = Storage::kF16, .has_offset = true});
  add_quantised(1, 96, {.bits = 3, .block = 32, .zero = 4, .scale_storage = Storage::kF16});
  for (const int rows : {1, 17}) add_quantised(rows, 37, {.block = 37, .zero = 8});
  expect_agreement();
}

TEST_P(Products, EightBitWeights) {
  for (const int rows : {1, 17}) {
    add_quantised(rows, 48, {.bits = 8, .block = 48, .zero = 128});
    add_quantised(rows, 32, {.bits = 4, .block = 16, .has_offset = true});
    add_quantised(rows, 32, {.bits = 2, .block = 32, .zero = 100, .levels = {3, 90, 120, 250}});
  }
  expect_agreement();
}

TEST_P(Products, FloatWeights) {
  for (const int rows : {1, 17}) {
    for (const Storage storage : {Storage::kF16, Storage::kBf16, Storage::kF32}) {
      add_layers(rows, [&](int64_t outputs, uint32_t seed) {
        return unquantised(outputs, 40, storage, seed);
      });
    }
    add_quantised(rows, 24, {.block = 8});
    add_layers(rows, [](int64_t outputs, uint32_t seed) {
      return seed % 2 == 0 ? quantised(outputs, 32, {.block = 32})
                           : unquantised(outputs, 32, Storage::kF16);
    });
  }
  expect_agreement();
}

TEST_P(Products, StreamedWeightsAreSplitToFitABinding) {
  // Room for 96 quantised columns, or for 80 of the filter's.
  driver_->claims.max_buffer_bytes = 5200;
  const auto layer = [](uint32_t seed) {
    return quantised(70, 64, {.block = 32, .has_offset = true}, seed);
  };
  for (const int rows : {1, 17}) {
    const ValueId x = c_.random({rows, 64});
    for (const uint32_t seed : {1, 2}) c_.check(c_.linear(x, layer(seed)));
    const ValueId y = c_.random({rows, 64});
    c_.check(c_.mul(c_.unary(UnaryFn::kSilu, c_.linear(y, layer(3))), c_.linear(y, layer(4))));
  }
  const ValueId picture = c_.random({1, 3, 3, 24});
  c_.check(c_.conv2d(picture, {unquantised(99, 32, Storage::kF16), {.kernel = {2, 2}}, 3}));
  expect_agreement(true);
  EXPECT_EQ(launches_of("gemv"), 4);
  EXPECT_EQ(launches_of("gemm"), 6);
}

TEST_P(Products, GeluGates) {
  const auto layer = [](uint32_t seed) { return quantised(9, 64, {.block = 32, .zero = 8}, seed); };
  for (const UnaryFn fn : {UnaryFn::kGeluTanh, UnaryFn::kGeluErf}) {
    for (const int rows : {1, 17}) {
      const ValueId x = c_.random({rows, 64});
      c_.check(c_.mul(c_.unary(fn, c_.linear(x, layer(1))), c_.linear(x, layer(2))));
    }
  }
  expect_agreement();
  EXPECT_EQ(driver_->counts.kernels["map"], 0);
}

TEST_P(Products, GatesOfAnotherTypeThanTheirFactors) {
  // The factor takes two bindings.
  driver_->claims.max_buffer_bytes = 5200;
  const Projection gate = quantised(70, 64, {.block = 32, .zero = 8, .has_offset = true}, 1);
  const Projection factor = quantised(70, 64, {.bits = 6, .block = 16, .zero = 32}, 3);
  for (const UnaryFn fn : {UnaryFn::kSilu, UnaryFn::kGeluTanh, UnaryFn::kGeluErf}) {
    for (const int rows : {1, 17}) {
      const ValueId x = c_.norm(c_.random({rows, 64}), {.rms = true});
      c_.check(c_.mul(c_.unary(fn, c_.linear(x, gate)), c_.linear(x, factor)));
    }
  }
  expect_agreement();
  EXPECT_EQ(launches_of("gemv"), 9);
  EXPECT_EQ(launches_of("gemm"), 9);
}

TEST_P(Products, FiveAndSixBitsAndBlocksOfSixteen) {
  for (const int rows : {1, 17}) {
    add_quantised(rows, 64, {.bits = 5, .block = 32, .has_offset = true});
    add_quantised(rows, 48, {.bits = 6, .block = 16, .zero = 32});
  }
  expect_agreement();
}

TEST_P(Products, LargeDepthsAndFoldedNormsRunInTheChosenKernels) {
  for (const int rows : {1, 3, 70}) {
    const op::Norm norm{.rms = true, .epsilon = 0.1F, .gain = test::random_floats(kDeep, 2)};
    const ValueId x = c_.norm(c_.random({rows, kDeep}), norm);
    c_.check(c_.linear(x, quantised(70, kDeep, {.block = 32, .zero = 8, .has_offset = true})));
  }
  expect_agreement();
  std::map<std::string_view, int>& kernels = driver_->counts.kernels;
  EXPECT_EQ(kernels["norm"], 1);
  const std::string gemv = fmt::format("gemv{}{}", variants_.gemv_dots ? "_dots" : "",
                                       variants_.subgroups ? "_subgroups" : "");
  EXPECT_EQ(kernels[gemv], 2);
  EXPECT_EQ(kernels["gemm_dots"], variants_.gemm == GemmKind::kDots);
  EXPECT_EQ(kernels["gemm_matrices"], variants_.gemm == GemmKind::kMatrices);
  EXPECT_EQ(launches_of("narrow"), variants_.gemm != GemmKind::kFloats);
  EXPECT_EQ(driver_->counts.images, variants_.gemv_images ? 3 : 0);
}

TEST_P(Products, FoldedNormsOfRaggedRowsLeaveTheirInputForLaterReaders) {
  const ValueId x = c_.unary(UnaryFn::kTanh, c_.random({1, 37}));
  const ValueId normed = c_.norm(x, {.rms = true, .epsilon = 1e-6F});
  // Were the input's place given up after the norm, this would take it.
  c_.check(c_.softmax(c_.random({1, 37}), -1));
  c_.check(c_.linear(normed, quantised(37, 37, {.block = 37, .zero = 8})));
  expect_agreement();
  EXPECT_EQ(driver_->counts.kernels["norm"], 0);
}

TEST_P(Products, InputsOutsideTheRangeOfHalvesAndNansComeThrough) {
  const Projection layer{quantised(5, 64, {.block = 32, .zero = 8}).weight};
  for (const int rows : {3, 17}) {
    Floats x = test::random_floats(rows * 64, 1);
    for (int k = 0; k < 64; ++k) {
      x[k] *= 1e9F;
      x[64 + k] *= 1e-9F;
    }
    x[130] = std::nanf("");
    Floats undo(rows, 1);
    undo[0] = 1e-9F;
    undo[1] = 1e9F;
    c_.check(c_.mul(c_.linear(c_.given(x, {rows, 64}), layer), c_.given(undo, {rows, 1})));
  }
  expect_agreement();
}

TEST_P(Products, ExpertsInSeveralBindings) {
  constexpr int kExperts = 5;
  driver_->claims.max_buffer_bytes = 8192;
  op::Experts gated{.activation = gated_activation(UnaryFn::kSilu)};
  // As gpt-oss's: one inner matrix, whose columns alternate.
  op::Experts clamped{.activation = {term::Columns{0, 1, 2}, term::Number{0.3F},
                                     term::Binary{BinaryFn::kMin, 0, 1}, term::Columns{0, 0, 2},
                                     term::Binary{BinaryFn::kMul, 2, 3}}};
  op::Experts mixed = gated;  // Its gates are of another type than their factors.
  const Quantisation how{.block = 32, .zero = 8};
  for (uint32_t seed = 0; seed < 10 * kExperts; seed += 10) {
    const Projection outer = quantised(19, 32, how, seed);
    gated.experts.push_back(
        {{quantised(32, 64, how, seed + 2), quantised(32, 64, how, seed + 4)}, outer});
    mixed.experts.push_back({{quantised(32, 64, {.bits = 6, .block = 16, .zero = 32}, seed + 8),
                              gated.experts.back().inner[1]},
                             outer});
    clamped.experts.push_back({{quantised(64, 64, how, seed + 6)}, outer});
  }
  for (const int rows : {1, 15}) {
    test::Integers choices(2 * rows);
    // One expert gets more routes than a tile holds, and one gets none.
    for (int i = 0; i < 2 * rows; ++i) choices[i] = i % 2 == 0 ? 4 : i % 3;
    for (const op::Experts& mixture : {gated, clamped, mixed}) {
      c_.check(c_.experts(c_.random({rows, 64}), c_.random({rows, 2}), c_.given(choices, {rows, 2}),
                          mixture));
    }
  }
  expect_agreement();
  EXPECT_EQ(driver_->counts.kernels["mix_routes"], 6);
  EXPECT_GT(launches_of("gemv"), 8);
}

TEST_P(Products, HighPrecisionRoundsNoInput) {
  for (const int rows : {1, 17}) add_quantised(rows, 64, {.block = 32, .zero = 8});
  const Graph graph = c_.finish();
  EXPECT_TRUE(
      agree(Loaded(*backend_, graph).run(0, c_.inputs), test::execute(graph, {}, c_.inputs)));
}

TEST_P(Products, LargePassesGiveARowTheBitsThatItGetsWithoutOtherSegments) {
  const ValueId x = c_.input("x", DType::kF32, {c_.symbol("rows"), kDeep});
  c_.check(c_.linear(c_.norm(x, {.rms = true}), quantised(9, kDeep, {.block = 32, .zero = 8})));
  Loaded model(*backend_, c_.finish(), {}, Precision::kLow);
  const Floats text = test::random_floats(48 * kDeep, 1);
  const auto run = [&](int64_t first, std::initializer_list<int64_t> lengths) {
    std::vector<std::unique_ptr<State>> states;
    std::vector<Segment> segments;
    int64_t rows = 0;
    for (const int64_t length : lengths) {
      segments.push_back({states.emplace_back(model.executable->new_state()).get(), length});
      rows += length;
    }
    const auto begin = text.begin() + first * kDeep;
    return model.run(rows, {Floats(begin, begin + rows * kDeep)}, segments)[0];
  };
  // Tokens, then a prompt in two chunks, and then tokens again.
  Floats alone;
  for (int64_t row = 0; row < 48; row += row == 3 || row == 20 ? 17 : 1) {
    const Floats part = run(row, {row == 3 || row == 20 ? 17 : 1});
    alone.insert(alone.end(), part.begin(), part.end());
  }
  EXPECT_EQ(run(0, {1, 2, 34, 9, 2}), alone);
}

}  // namespace
}  // namespace minnow::gpu
