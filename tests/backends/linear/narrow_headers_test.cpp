#include <algorithm>
#include <cmath>
#include <random>

#include "backends/cpu/linear/packing_plan.h"
#include "backends/linear/harness.h"
#include "base/files.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

using kernels::HeaderCode;

constexpr int64_t kTrainedRows = 37;
constexpr int64_t kTrainedDepth = 256;
constexpr int64_t kTrainedBlock = 64;

struct BlockNumbers {
  float offset;
  float scale;
};

// As an exporter stores them: each block's least weight, and its step. Rows differ greatly in size.
std::vector<BlockNumbers> trained_numbers(int bits = 4) {
  std::mt19937 random(4);
  std::uniform_real_distribution<float> extreme(1.7F, 3.2F);
  std::vector<BlockNumbers> numbers;
  for (int row = 0; row < kTrainedRows; ++row) {
    const float size = std::ldexp(1.0F, row % 7 - 4);
    for (int64_t block = 0; block < kTrainedDepth / kTrainedBlock; ++block) {
      const float least = -extreme(random) * size;
      numbers.push_back({least, (extreme(random) * size - least) / ((1 << bits) - 1)});
    }
  }
  return numbers;
}

Matrix trained_matrix(const std::vector<BlockNumbers>& numbers, int bits = 4) {
  Matrix matrix = quantised_matrix(kTrainedRows, kTrainedDepth,
                                   {.bits = bits, .block = kTrainedBlock, .has_offset = true});
  matrix.quantisation.scales = Bytes(std::vector(numbers));
  return matrix;
}

HeaderCode chosen_header(const Matrix& matrix) {
  cpu::PackingPlan plan(std::vector{&matrix}, true);
  ThreadPool pool(2);
  plan.choose_narrowings(pool, {});
  return plan.format_of(matrix).header;
}

// The weights that a layer really multiplies by, as [inputs, outputs].
std::vector<float> weights_in_use(const Matrix& matrix, const LoadOptions& options,
                                  Isa isa = default_isa()) {
  Array identity{{kTrainedDepth, kTrainedDepth}, std::vector<float>(kTrainedDepth * kTrainedDepth)};
  for (int64_t i = 0; i < kTrainedDepth; ++i) identity.values[i * (kTrainedDepth + 1)] = 1;
  return LinearLayers({{{projection(matrix)}}}, options, isa).run({identity})[0].values;
}

// The furthest that any weight is from its stored value, in steps of its own block.
double largest_move(const std::vector<BlockNumbers>& numbers, int bits, const LoadOptions& options,
                    Isa isa = default_isa()) {
  const Matrix matrix = trained_matrix(numbers, bits);
  const std::vector<float> stored = weights_of(matrix);
  const std::vector<float> used = weights_in_use(matrix, options, isa);
  double largest = 0;
  for (int64_t i = 0; i < std::ssize(stored); ++i) {
    const float move = used[i % kTrainedDepth * kTrainedRows + i / kTrainedDepth] - stored[i];
    largest = std::max<double>(largest, std::fabs(move / numbers[i / kTrainedBlock].scale));
  }
  return largest;
}

TEST(NarrowHeaders, TrainedScalesTakeTwoBytesABlock) {
  for (const int bits : {2, 3, 4}) {
    const std::vector<BlockNumbers> numbers = trained_numbers(bits);
    EXPECT_EQ(chosen_header(trained_matrix(numbers, bits)), HeaderCode::kWords);
    for (const Isa isa : supported_isas()) {
      const double move = largest_move(numbers, bits, {}, isa);
      EXPECT_GT(move, 1e-3) << isa_name(isa);
      EXPECT_LT(move, 0.05) << isa_name(isa);
    }
  }
  const Matrix matrix = trained_matrix(trained_numbers());
  EXPECT_EQ(cpu::panel_format(matrix, cpu::Narrowing::kWords).panel_bytes,
            16 * (kTrainedDepth / 2 + kTrainedDepth / kTrainedBlock * 2 + 4));
}

TEST(NarrowHeaders, HighPrecisionAndStreamingKeepTheStoredValues) {
  EXPECT_LT(largest_move(trained_numbers(), 4, {.precision = Precision::kHigh}), 1e-5);
  EXPECT_LT(largest_move(trained_numbers(), 4, {.stream_weights = true}), 1e-5);
}

TEST(NarrowHeaders, OneSmallBlockBesideLargeOnesKeepsItsDigits) {
  for (const float factor : {1 / 300.0F, 300.0F, -1.0F}) {
    std::vector<BlockNumbers> numbers = trained_numbers();
    numbers[22] = {numbers[22].offset * factor, numbers[22].scale * factor};
    EXPECT_EQ(chosen_header(trained_matrix(numbers)), HeaderCode::kF16) << factor;
    EXPECT_LT(largest_move(numbers, 4, {}), 0.01) << factor;
  }
}

TEST(NarrowHeaders, FinerLevelsNeedFinerScales) {
  EXPECT_EQ(chosen_header(trained_matrix(trained_numbers(8), 8)), HeaderCode::kF16);
  EXPECT_LT(largest_move(trained_numbers(8), 8, {}), 0.1);
}

TEST(NarrowHeaders, WhatFitsNeitherFormStaysAsStored) {
  for (const BlockNumbers odd : {BlockNumbers{0.123F, 0}, BlockNumbers{-8e-9F, 1e-9F},
                                 BlockNumbers{-8e6F, 1e6F}, BlockNumbers{3e38F, 3e38F}}) {
    std::vector<BlockNumbers> numbers = trained_numbers();
    numbers.back() = odd;
    EXPECT_EQ(chosen_header(trained_matrix(numbers)), HeaderCode::kF32) << odd.offset;
  }
}

TEST(NarrowHeaders, BlocksAndRowsOfZerosStayZero) {
  std::vector<BlockNumbers> numbers = trained_numbers();
  std::fill_n(numbers.begin(), 5, BlockNumbers{0, 0});
  const Matrix matrix = trained_matrix(numbers);
  EXPECT_EQ(chosen_header(matrix), HeaderCode::kWords);
  const std::vector<float> used = weights_in_use(matrix, {});
  for (int64_t i = 0; i < 5 * kTrainedBlock; ++i) {
    ASSERT_EQ(used[i % kTrainedDepth * kTrainedRows + i / kTrainedDepth], 0);
  }
}

TEST(NarrowHeaders, ThePackedFileRemembersTheChoiceAndMendsIt) {
  const TempDir dir;
  const Matrix matrix = saved(trained_matrix(trained_numbers()), dir / "weights");
  const std::vector<float> expected = weights_in_use(matrix, {});
  std::string heard;
  LoadOptions options{.cache_dir = dir / "packed"};
  options.monitor.on_warning = [&](std::string_view /*text*/) { heard += "Warning;"; };
  options.monitor.on_progress = [&](const Progress& progress) {
    if (progress.done == progress.total) (heard += progress.task) += ";";
  };
  const auto load = [&] {
    heard.clear();
    EXPECT_TRUE(weights_in_use(matrix, options) == expected);
    return heard;
  };
  EXPECT_EQ(load(), "Checking scales;Packing weights;");
  EXPECT_EQ(load(), "");

  std::filesystem::path path = std::filesystem::directory_iterator(options.cache_dir)->path();
  const std::string whole = read_file(path.replace_extension(".packed"));
  for (const char choice : {'\0', '\1', '\7'}) {
    write_file(path, choice + whole.substr(1));
    EXPECT_EQ(load(), "Warning;Checking scales;Packing weights;");
    EXPECT_TRUE(read_file(path) == whole);
  }

  // The other precision has a file of its own, and leaves this one alone.
  const LoadOptions high{.precision = Precision::kHigh, .cache_dir = options.cache_dir};
  EXPECT_TRUE(weights_in_use(matrix, high) ==
              weights_in_use(matrix, {.precision = Precision::kHigh}));
  EXPECT_EQ(load(), "");
}

}  // namespace
}  // namespace minnow::test
