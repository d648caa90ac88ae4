#include <array>
#include <cmath>
#include <numeric>

#include "backends/cpu/linear/panels.h"
#include "backends/linear/harness.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

std::vector<double> reference(const Projection& part, const Array& x) {
  const std::vector<float> weights = weights_of(*part.weight);
  const int64_t depth = part.weight->columns;
  std::vector<double> out;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const float* inputs = &x.values[row * depth];
    for (int64_t column = 0; column < part.weight->rows; ++column) {
      out.push_back(std::inner_product(inputs, inputs + depth, &weights[column * depth],
                                       part.bias.empty() ? 0.0 : part.bias[column]));
    }
  }
  return out;
}

// The same with the part's low-rank updates.
std::vector<double> updated_reference(const Projection& part, const Array& x) {
  std::vector<double> out = reference(part, x);
  for (const LowRank& update : part.updates) {
    const std::vector<double> narrow = reference({update.down}, x);
    const std::vector<double> added =
        reference({update.up}, {{x.shape[0], update.down->rows}, {narrow.begin(), narrow.end()}});
    for (size_t i = 0; i < out.size(); ++i) out[i] += update.scale * added[i];
  }
  return out;
}

Projection with_updates(Projection part, const std::vector<int64_t>& ranks) {
  for (const int64_t rank : ranks) {
    const Storage storage = std::array{Storage::kBf16, Storage::kF16, Storage::kF32}[rank % 3];
    part.updates.push_back(
        {projection(float_matrix(rank, part.weight->columns, storage, rank)).weight,
         projection(float_matrix(part.weight->rows, rank, storage, rank + 1)).weight,
         rank % 2 == 0 ? 0.5F : -2});
  }
  return part;
}

double relative_error(const Array& found, const std::vector<double>& expected) {
  double errors = 0;
  double signal = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(found.values[i] - expected[i], 2);
    signal += std::pow(expected[i], 2);
  }
  return std::sqrt(errors / signal);
}

// On every instruction set, at both precisions, kept and streamed.
void expect_everywhere(const op::Linear& linear, const std::vector<Array>& inputs,
                       const std::vector<std::vector<double>>& expected) {
  for (const Isa isa : supported_isas()) {
    for (const Precision precision : {Precision::kHigh, Precision::kLow}) {
      for (const bool stream : {false, true}) {
        const LinearLayers layer({linear}, {.precision = precision, .stream_weights = stream}, isa);
        const std::vector<Array> outputs = layer.run(inputs);
        ASSERT_EQ(outputs.size(), expected.size());
        for (size_t i = 0; i < outputs.size(); ++i) {
          ASSERT_TRUE(is_near(outputs[i], expected[i])) << isa_name(isa) << ", output " << i;
        }
      }
    }
  }
}

void expect_product(const Projection& part, int64_t rows) {
  const Array x = Array::random({rows, part.weight->columns});
  expect_everywhere({{part}}, {x}, {reference(part, x)});
}

Quantisation asymmetric(int bits, int64_t block) {
  return {.bits = bits, .block = block, .zero = 1 << (bits - 1), .has_offset = true};
}

TEST(Linear, EveryWidthAndBlock) {
  int variant = 0;
  for (int bits = 1; bits <= 8; ++bits) {
    for (const int64_t block : {1, 7, 8, 16, 24, 32, 64, 100, 128, 320}) {
      SCOPED_TRACE(testing::Message() << bits << " bits, block " << block);
      ++variant;
      const Quantisation how{.bits = bits,
                             .block = block,
                             .zero = variant % 5 == 0 ? -120 : (variant % 3) << (bits - 1),
                             .scale_storage = variant % 2 == 0 ? Storage::kF16 : Storage::kF32,
                             .has_offset = variant % 4 < 2};
      expect_product(projection(quantised_matrix(19, block * (1 + variant % 3), how)), 2);
    }
  }
}

TEST(Linear, TablesOfLevels) {
  for (const uint8_t top : {15, 250}) {
    const Quantisation how{.bits = 2, .block = 32, .zero = 6, .levels = {0, 3, 9, top}};
    expect_product(projection(quantised_matrix(5, 64, how)), 3);
  }
}

TEST(Linear, FloatWeightsOfAnyShape) {
  for (const Storage storage : {Storage::kF32, Storage::kF16, Storage::kBf16}) {
    expect_product(projection(float_matrix(1, 1, storage), true), 1);
    expect_product(projection(float_matrix(131, 37, storage), true), 14);
    expect_product(projection(float_matrix(19, 512, storage), true), 31);
  }
}

TEST(Linear, PartsOfDifferentFormats) {
  const op::Linear linear{{projection(quantised_matrix(130, 128, asymmetric(4, 64)), true),
                           projection(quantised_matrix(16, 128, asymmetric(8, 64))),
                           projection(float_matrix(3, 128, Storage::kF16), true),
                           projection(quantised_matrix(33, 128, asymmetric(4, 32))),
                           projection(quantised_matrix(65, 128, asymmetric(3, 64)))}};
  const Array x = Array::random({15, 128});
  std::vector<std::vector<double>> expected;
  expected.reserve(linear.parts.size());
  for (const Projection& part : linear.parts) expected.push_back(reference(part, x));
  expect_everywhere(linear, {x}, expected);
}

TEST(Linear, Gated) {
  const op::Linear linear{{projection(quantised_matrix(150, 64, asymmetric(4, 64)), true),
                           projection(quantised_matrix(150, 64, asymmetric(8, 32), 2))},
                          true};
  const Array x = Array::random({7, 64});
  std::vector<double> expected = reference(linear.parts[1], x);
  const std::vector<double> gate = reference(linear.parts[0], x);
  for (size_t i = 0; i < gate.size(); ++i) expected[i] *= gate[i] / (1 + std::exp(-gate[i]));
  expect_everywhere(linear, {x}, {expected});
}

TEST(Linear, Residual) {
  const Projection part = projection(quantised_matrix(140, 32, asymmetric(4, 32)), true);
  const Array x = Array::random({300, 32});
  const Array residual = Array::random({300 * 140}, 5);
  std::vector<double> expected = reference(part, x);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] += residual.values[i];
  expect_everywhere({{part}}, {x, residual}, {expected});
}

TEST(Linear, ThreadsChunksAndStreamingChangeNoBit) {
  constexpr int64_t kRows = 301;
  constexpr int64_t kDepth = 512;  // Passes of many rows copy these apart, and those of few do not.
  const op::Linear linear{{projection(quantised_matrix(300, kDepth, asymmetric(4, 128)), true),
                           projection(float_matrix(300, kDepth, Storage::kBf16))},
                          true};
  Array x = Array::random({kRows, kDepth});
  for (float& value : x.values) value = std::tan(value);
  const LinearLayers layer({linear});
  const std::vector<float> whole = layer.run({x})[0].values;
  for (const int threads : {2, 5}) EXPECT_TRUE(layer.run({x}, threads)[0].values == whole);
  EXPECT_TRUE(LinearLayers({linear}, {.stream_weights = true}).run({x}, 3)[0].values == whole);
  for (int64_t first = 0, rows = 1; first + rows <= kRows; first += rows++) {
    const float* inputs = &x.values[first * kDepth];
    const auto out = layer.run({{{rows, kDepth}, {inputs, inputs + rows * kDepth}}}, 2)[0].values;
    ASSERT_TRUE(std::equal(out.begin(), out.end(), &whole[first * 300])) << rows << " rows";
  }
}

TEST(Linear, StreamsSeveralSlabsFromBeyondFourGibibytes) {
  const TempDir dir;
  const Matrix matrix = quantised_matrix(2100, 4096, asymmetric(8, 4096));
  const op::Linear far{{projection(saved(matrix, dir / "sparse", (1LL << 32) + 1))}};
  const Array x = Array::random({3, 4096});
  const std::vector<float> expected = LinearLayers({{{projection(matrix)}}}).run({x})[0].values;
  EXPECT_TRUE(LinearLayers({far}, {.stream_weights = true}).run({x}, 2)[0].values == expected);

  // The last column is in the fifth chunk of the packed bytes.
  std::vector<float> last(4096);
  matrix.read_row(2099, last);
  EXPECT_NEAR(expected[2099], std::inner_product(last.begin(), last.end(), x.values.begin(), 0.0),
              1e-4);
}

TEST(Linear, AMinorLayerOfAStreamedGraphKeepsItsActivations) {
  const std::vector<op::Linear> ops{{{projection(quantised_matrix(176, 64, asymmetric(4, 32)))}},
                                    {{projection(quantised_matrix(16, 64, asymmetric(4, 32)))}}};
  Array x = Array::random({3, 64});
  for (float& value : x.values) value = std::sin(9 * value);
  const LinearLayers high(ops, {.precision = Precision::kHigh});
  const LinearLayers streamed(ops, {.stream_weights = true});
  EXPECT_NE(streamed.run({x}, 1, 0)[0].values, high.run({x}, 1, 0)[0].values);
  EXPECT_EQ(streamed.run({x}, 1, 1)[0].values, high.run({x}, 1, 1)[0].values);
  EXPECT_NE(LinearLayers(ops).run({x}, 1, 1)[0].values, high.run({x}, 1, 1)[0].values);
}

TEST(Linear, ManyRowsLoseLessThanHalvesWouldAndChangeNoBitWithThreads) {
  constexpr int64_t kRows = 301;
  constexpr int64_t kDepth = 288;
  const op::Linear linear{{projection(float_matrix(150, kDepth, Storage::kF16), true),
                           projection(quantised_matrix(20, kDepth, asymmetric(4, 32)))}};
  Array x = Array::random({kRows, kDepth});
  for (float& value : x.values) value = std::sin(9 * value);
  const std::vector<double> expected = reference(linear.parts[0], x);
  for (const Isa isa : supported_isas()) {
    const std::vector<Array> kept = LinearLayers({linear}, {.many_rows = true}, isa).run({x});
    EXPECT_LT(relative_error(kept[0], expected), 0x1p-12) << isa_name(isa);
    EXPECT_TRUE(kept[1].values == LinearLayers({linear}, {}, isa).run({x})[1].values);
    const LinearLayers streamed({linear}, {.stream_weights = true, .many_rows = true}, isa);
    EXPECT_TRUE(streamed.run({x}, 3)[0].values == kept[0].values);
  }
}

TEST(Linear, UpdatesOfAnyRankComeBeforeGatesAndResiduals) {
  const Projection plain = projection(quantised_matrix(150, 512, asymmetric(4, 32)), true);
  const Projection first = with_updates(plain, {1, 64});
  const Projection second = with_updates(projection(float_matrix(150, 512)), {131});
  const Array x = Array::random({25, 512});
  const std::vector<double> gate = updated_reference(first, x);
  std::vector<double> expected = updated_reference(second, x);
  expect_everywhere({{first, plain, second}}, {x}, {gate, reference(plain, x), expected});

  for (size_t i = 0; i < gate.size(); ++i) expected[i] *= gate[i] / (1 + std::exp(-gate[i]));
  expect_everywhere({{first, second}, true}, {x}, {expected});

  const Array residual = Array::random({25 * 150}, 5);
  for (size_t i = 0; i < gate.size(); ++i) expected[i] = gate[i] + residual.values[i];
  expect_everywhere({{first}}, {x, residual}, {expected});
}

TEST(Linear, UpdatesOfManyRowsLoseLittleAndChangeNoBitWithThreads) {
  // A depth of 48 is not one that 16-bit products take, nor is a rank of 8.
  for (const int64_t depth : {48, 288}) {
    const Projection part =
        with_updates(projection(quantised_matrix(150, depth, asymmetric(4, 16))), {8, 64, 288});
    const Array x = Array::random({301, depth});
    const std::vector<double> expected = updated_reference(part, x);
    for (const Isa isa : supported_isas()) {
      const Array kept = LinearLayers({{{part}}}, {.many_rows = true}, isa).run({x})[0];
      // Each of an update's two products may lose 2^-12.
      EXPECT_LT(relative_error(kept, expected), 0x1p-11) << isa_name(isa);
      const LinearLayers streamed({{{part}}}, {.stream_weights = true, .many_rows = true}, isa);
      EXPECT_TRUE(streamed.run({x}, 3)[0].values == kept.values) << isa_name(isa);
    }
  }
}

TEST(Linear, PackingAddsNoBytes) {
  for (const Storage scales : {Storage::kF16, Storage::kF32}) {
    for (const bool offset : {false, true}) {
      const Matrix matrix = quantised_matrix(
          48, 128, {.bits = 4, .block = 64, .scale_storage = scales, .has_offset = offset});
      EXPECT_EQ(cpu::packed_bytes(matrix), matrix.stored_bytes());
    }
  }
}

TEST(Linear, NonFiniteScalesAreRefusedByName) {
  for (const Bytes& scales :
       {Bytes(std::vector<float>{1, 1, NAN, 1}), Bytes(std::vector<uint16_t>{0, 0, 0, 0xFC00})}) {
    Matrix matrix = quantised_matrix(2, 32, asymmetric(4, 32));
    matrix.name = "layers.3.up";
    matrix.quantisation.scales = scales;
    matrix.quantisation.scale_storage = scales.size() == 8 ? Storage::kF16 : Storage::kF32;
    EXPECT_TRUE(fails_with([&] { const LinearLayers layer({{{projection(matrix)}}}); },
                           {"layers.3.up", "not finite"}));
  }
}

}  // namespace
}  // namespace minnow::test
