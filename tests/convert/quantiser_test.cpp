#include "convert/quantiser.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "execute/execute.h"
#include "kernels/quantise.h"
#include "support/fixtures.h"

namespace minnow::convert {
namespace {

using kernels::kBandRows;
using test::random_floats;

Matrix random_matrix(int64_t rows, int64_t columns) {
  std::vector<float> values = random_floats(rows * columns, 1);
  for (float& value : values) value *= std::abs(value);  // Weights have long tails.
  return Matrix::from_floats("w", rows, columns, std::move(values));
}

std::vector<float> errors_of(const Matrix& source, const Matrix& stored) {
  stored.validate();
  std::vector<float> errors;
  std::vector<float> wanted(source.columns);
  std::vector<float> found(source.columns);
  for (int64_t row = 0; row < source.rows; ++row) {
    source.read_row(row, wanted);
    stored.read_row(row, found);
    for (int64_t i = 0; i < source.columns; ++i) errors.push_back(found[i] - wanted[i]);
  }
  return errors;
}

double energy(std::span<const float> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

// Of rounding to the nearest of levels spread evenly from a block's least weight to its greatest.
double nearest_energy(const Matrix& source, int bits, int64_t block) {
  double sum = 0;
  std::vector<float> row(source.columns);
  for (int64_t i = 0; i < source.rows; ++i) {
    source.read_row(i, row);
    for (int64_t start = 0; start < source.columns; start += block) {
      const auto weights = std::span(row).subspan(start, block);
      const auto [low, high] = std::ranges::minmax(weights);
      const double step = (high - low) / ((1 << bits) - 1.0);
      for (const float weight : weights) sum += std::pow(std::remainder(weight - low, step), 2);
    }
  }
  return sum;
}

double output_energy(std::span<const float> errors, std::span<const float> inputs, size_t columns) {
  double sum = 0;
  for (size_t row = 0; row < errors.size(); row += columns) {
    for (size_t sample = 0; sample < inputs.size(); sample += columns) {
      sum += std::pow(
          std::inner_product(&errors[row], &errors[row] + columns, &inputs[sample], 0.0), 2);
    }
  }
  return sum;
}

// As in a language model: a few strong directions, a few strong channels, and some noise.
std::vector<float> correlated_inputs(int64_t samples, int64_t columns, uint32_t seed) {
  constexpr int64_t kDirections = 4;
  const std::vector<float> directions = random_floats(kDirections * columns, 2);
  const std::vector<float> mix = random_floats(samples * kDirections, seed);
  std::vector<float> inputs = random_floats(samples * columns, seed + 1);
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    for (int64_t d = 0; d < kDirections; ++d) {
      inputs[i] += 3 * mix[i / columns * kDirections + d] * directions[d * columns + i % columns];
    }
    if (i % columns % 50 == 7) inputs[i] *= 10;
  }
  return inputs;
}

TEST(Quantiser, BeatsRoundingToNearestAtEveryWidth) {
  ThreadPool pool(1);
  const Matrix source = random_matrix(45, 192);
  for (int bits = 2; bits <= 8; ++bits) {
    for (const bool halves : {false, true}) {
      const Matrix stored = quantise(source, {bits, 64, halves}, nullptr, pool);
      EXPECT_LT(energy(errors_of(source, stored)), 0.95 * nearest_energy(source, bits, 64))
          << bits << " bits, halves " << halves;
    }
  }
}

TEST(Quantiser, PacksRowsThatEndInsideAByte) {
  ThreadPool pool(2);
  const Matrix source = random_matrix(67, 37);
  const Matrix stored = quantise(source, {.bits = 5}, nullptr, pool);
  EXPECT_EQ(stored.quantisation.block, 37);
  EXPECT_LT(energy(errors_of(source, stored)), nearest_energy(source, 5, 37));
}

TEST(Quantiser, ShrinksABlockThatDoesNotDivideTheRow) {
  EXPECT_EQ(fitting_block(576, 64), 64);
  EXPECT_EQ(fitting_block(576, 128), 96);
  EXPECT_EQ(fitting_block(32, 64), 32);
  EXPECT_EQ(fitting_block(4304, 64), 16);
  EXPECT_EQ(fitting_block(576, 0), 576);
}

TEST(Quantiser, KeepsConstantBlocksExactly) {
  ThreadPool pool(1);
  std::vector<float> values(64, 0);
  std::fill_n(values.begin(), 32, -0.25F);
  const Matrix source = Matrix::from_floats("w", 1, 64, values);
  const InputStatistics silent = measure_inputs(std::vector<float>(128), 64, 0.1F, pool);
  EXPECT_EQ(energy(errors_of(source, quantise(source, {4, 32}, nullptr, pool))), 0);
  EXPECT_EQ(energy(errors_of(source, quantise(source, {4, 32, true}, &silent, pool))), 0);
}

TEST(Quantiser, RefusesWeightsThatItCannotHold) {
  ThreadPool pool(1);
  for (const float bad : {NAN, INFINITY, 1e7F}) {
    std::vector<float> values = random_floats(128, 1);
    values[70] = bad;
    const Matrix source = Matrix::from_floats("w", 2, 64, values);
    EXPECT_TRUE(test::fails_with(
        [&] { std::ignore = quantise(source, {.half_scales = true}, nullptr, pool); },
        {"row 1 of tensor 'w'"}));
  }
}

TEST(Quantiser, CalibrationCutsTheErrorOnUnseenInputs) {
  constexpr int64_t kColumns = 1168;  // Several groups, the last of them ragged.
  ThreadPool one(1);
  ThreadPool three(3);
  const Matrix source = random_matrix(40, kColumns);
  const std::vector<float> seen = correlated_inputs(300, kColumns, 10);
  const std::vector<float> unseen = correlated_inputs(20, kColumns, 20);
  const auto errors_with = [&](ThreadPool& pool) {
    const InputStatistics statistics = measure_inputs(seen, kColumns, 0.1F, pool);
    return errors_of(source, quantise(source, {}, &statistics, pool));
  };
  const std::vector<float> calibrated = errors_with(one);
  const std::vector<float> plain = errors_of(source, quantise(source, {}, nullptr, one));
  EXPECT_LT(output_energy(calibrated, unseen, kColumns),
            0.25 * output_energy(plain, unseen, kColumns));
  EXPECT_EQ(calibrated, errors_with(three));
}

TEST(InputStatistics, FactorsTheSecondMoments) {
  constexpr int64_t kColumns = 45;
  ThreadPool pool(1);
  const std::vector<float> inputs = correlated_inputs(400, kColumns, 10);
  const InputStatistics statistics = measure_inputs(inputs, kColumns, 0, pool);
  const InputStatistics::Group& group = statistics.groups.at(0);
  std::vector<double> ratios;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const std::vector<float> errors = random_floats(kColumns, seed);
    double cost = 0;
    for (int64_t j = 0; j < kColumns; ++j) {
      double left = errors[group.columns[j]];
      for (int64_t i = 0; i < j; ++i) {
        left += group.feedback[j * group.stride + i] * errors[group.columns[i]];
      }
      cost += statistics.importance[group.columns[j]] * left * left;
    }
    ratios.push_back(cost / output_energy(errors, inputs, kColumns));
  }
  // They differ only by the floor under each column's importance.
  EXPECT_LT(std::ranges::max(ratios) / std::ranges::min(ratios), 1.05);
}

TEST(QuantiseKernels, AgreeWithThePortableOnes) {
  const std::vector<float> lines = random_floats(20 * kBandRows, 1);
  const std::vector<float> importance(20, 1);
  const auto results = [&](const kernels::QuantiseKernels& loops) {
    std::vector<float> out = random_floats(9 * kBandRows, 2);
    float* const line = out.data();
    loops.fit_grid(lines.data(), importance.data(), 20, 15, line, line + kBandRows);
    loops.round_line(line + 2 * kBandRows, lines.data(), line, line + kBandRows, 15,
                     line + 3 * kBandRows);
    loops.add_products(lines.data(), lines.data(), 1, 20, 19, line + 4 * kBandRows, kBandRows);
    loops.add_scaled(lines.data(), 0.5F, line + 8 * kBandRows, 21);
    return out;
  };
  const std::vector<float> expected = results(*kernels::quantise_table().back());
  for (const kernels::QuantiseKernels* loops : kernels::quantise_table()) {
    if (std::ranges::count(supported_isas(), loops->isa) == 0) continue;
    EXPECT_TRUE(test::all_close(results(*loops), expected, 1e-4F)) << isa_name(loops->isa);
  }
}

}  // namespace
}  // namespace minnow::convert
