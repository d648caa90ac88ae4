// The panels here are built from the layout in kernels/matmul.h, without the back end's packer.

#include "kernels/matmul.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/half.h"
#include "base/memory.h"

namespace minnow::kernels {

#if defined(__x86_64__)
extern const MatmulKernels kMatmulAvxVnniStandIn;
extern const MatmulKernels kMatmulZen;
extern const MatmulKernels kMatmulZen2;
extern const MatmulKernels kMatmulZen4;
#endif

namespace {

using enum PanelCode;

std::vector<const MatmulKernels*> runnable_rows() {
  const auto supports = [](Isa isa) { return std::ranges::count(supported_isas(), isa) > 0; };
  std::vector<const MatmulKernels*> rows;
  for (const MatmulKernels* row : matmul_table()) {
    if (supports(row->isa)) rows.push_back(row);
  }
#if defined(__x86_64__)
  if (supports(Isa::kAvx512Vnni) && !supports(Isa::kAvxVnni))
    rows.push_back(&kMatmulAvxVnniStandIn);
#endif
  return rows;
}

std::string name_of_row(const testing::TestParamInfo<const MatmulKernels*>& row) {
#if defined(__x86_64__)
  if (row.param == &kMatmulZen) return "avx2_zen";
  if (row.param == &kMatmulZen2) return "avx2_zen2";
  if (row.param == &kMatmulZen4) return "zen4_avx512_vnni";
#endif
  return std::string(isa_name(row.param->isa));
}

struct Weights {
  PanelFormat format;
  int panels = 0;
  std::vector<std::byte> bytes;
  std::vector<double> values;  // [columns, depth].

  [[nodiscard]] int columns() const { return panels * kPanelColumns; }

  // Stores `value` at element `index` of a run, and returns it as stored.
  double put(int64_t run, int64_t index, PanelCode code, float value) {
    if (code == kF32) {
      std::memcpy(&bytes[run + 4 * index], &value, 4);
      return value;
    }
    const uint16_t bits = code == kF16 ? float_to_half(value) : float_to_bfloat(value);
    std::memcpy(&bytes[run + 2 * index], &bits, 2);
    return code == kF16 ? half_to_float(bits) : bfloat_to_float(bits);
  }

  // Stores a column's word in the header at `at`, and returns its scale and offset.
  std::pair<double, double> put_word(int64_t at, int column, int16_t word) {
    const int lane = column % kPanelColumns;
    const uint16_t unit = float_to_bfloat(static_cast<float>(1 + column % 7) / 20000);
    const uint32_t lead = uint32_t{float_to_bfloat(1e-5F * (1 + column % 5))} << 16 | unit;
    std::memcpy(&bytes[column / kPanelColumns * format.panel_bytes + 4 * lane], &lead, 4);
    std::memcpy(&bytes[at + 2 * lane], &word, 2);
    const double scale = (word & 255) * double{bfloat_to_float(unit)};
    return {scale, word * scale * std::bit_cast<float>(lead)};
  }

  // The same for a word of two factors, whose units are in the lead at `run`.
  std::pair<double, double> put_factors(int64_t run, int64_t at, int lane, uint16_t word) {
    const double unit = put(run, lane, kF32, 1e-5F * static_cast<float>(run % 11 + lane - 20));
    const double offset_unit = format.has_offset ? put(run, kPanelColumns + lane, kF32,
                                                       3e-5F * static_cast<float>(run % 13 + lane))
                                                 : 0;
    std::memcpy(&bytes[at + 2 * lane], &word, 2);
    return {static_cast<int8_t>(word) * unit, static_cast<int8_t>(word >> 8) * offset_unit};
  }

  // Stores the level of input `k` of a block, for the column whose first line is at `lines`.
  void put_level(int64_t lines, int64_t k, int level) {
    const auto merge = [&](int64_t line, int64_t byte, int bits) {
      bytes[lines + line * kLineBytes + byte] |= static_cast<std::byte>(bits);
    };
    if (format.code == kNibbles) {
      merge(k / 8, k % 8 / 2, k % 2 == 0 ? level << 4 : level);
    } else if (format.code == kBytes) {
      merge(k / 4, k % 4, level);
    } else if (k % 16 < 12) {
      merge(k / 16 * 3 + k % 16 / 4, k % 4, level);
    } else {
      for (int i = 0; i < 3; ++i) merge(k / 16 * 3 + i, k % 4, (level >> (2 * i) & 3) << 6);
    }
  }
};

Weights float_weights(PanelCode code, int64_t depth, int panels) {
  Weights w{{code, depth, depth * kPanelColumns * (code == kF32 ? 4 : 2)}, panels};
  w.bytes.resize(panels * w.format.panel_bytes);
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int column = 0; column < w.columns(); ++column) {
    for (int64_t k = 0; k < depth; ++k) {
      w.values.push_back(w.put(column / kPanelColumns * w.format.panel_bytes,
                               k * kPanelColumns + column % kPanelColumns, code, uniform(random)));
    }
  }
  return w;
}

// A negative `fixed_level` means random ones.
Weights quantised_weights(PanelFormat format, int panels, int fixed_level = -1) {
  const int levels = format.code == kNibbles ? 16
                     : format.code == kBytes ? 256
                                             : static_cast<int>(1024 / format.block);
  format = with_sizes(format);
  Weights w{format, panels, std::vector<std::byte>(panels * format.panel_bytes)};
  std::mt19937 random(2);
  std::uniform_real_distribution<float> uniform(-0.1F, 0.1F);
  const PanelCode scales = format.header == HeaderCode::kF16 ? kF16 : kF32;
  for (int column = 0; column < w.columns(); ++column) {
    const int lane = column % kPanelColumns;
    for (int64_t block = 0; block < format.depth / format.block; ++block) {
      const int64_t run = column / kPanelColumns * format.panel_bytes +
                          block / format.run_blocks * format.run_bytes;
      const int64_t at = run + format.lead_bytes + block % format.run_blocks * format.block_bytes;
      double scale = 0;
      double offset = 0;
      if (format.header == HeaderCode::kWords) {
        // Every fourth column has the largest scale.
        const auto word = static_cast<int16_t>(random() | (lane % 4 == 0 ? 255 : 0));
        std::tie(scale, offset) = w.put_word(at, column, word);
      } else if (format.header == HeaderCode::kFactors) {
        std::tie(scale, offset) = w.put_factors(run, at, lane, static_cast<uint16_t>(random()));
      } else {
        scale = w.put(at, lane, scales, uniform(random));
        if (format.has_offset) offset = w.put(at, kPanelColumns + lane, scales, uniform(random));
      }
      for (int64_t k = 0; k < format.block; ++k) {
        const int level =
            (fixed_level < 0 ? static_cast<int>(random() % 256) : fixed_level) % levels;
        w.put_level(at + format.header_bytes + 4 * lane, k, level);
        w.values.push_back((level - format.zero) * scale + offset);
      }
    }
  }
  return w;
}

// Whole multiples of a power of two: 127 of them in every cell, and at most 112 with the other
// sign. No kernel's quantising loses anything of these.
std::vector<float> exact_inputs(int64_t rows, int64_t depth) {
  std::mt19937 random(3);
  std::vector<float> x(rows * depth);
  for (int64_t i = 0; i < rows * depth; ++i) {
    const int steps = i % depth % kCellBytes == 5 ? -127 : static_cast<int>(random() % 240) - 127;
    const int sign = i / depth % 2 == 0 ? 1 : -1;
    x[i] = std::ldexp(static_cast<float>(sign * steps), static_cast<int>(i / depth % 5) - 9);
  }
  return x;
}

class MatmulTest : public testing::TestWithParam<const MatmulKernels*> {
 protected:
  // As a `group`, it selects the product of shorts.
  static constexpr int kShorts = -1;

  // [rows, columns]. With no `group` the activations stay floats.
  static std::vector<float> multiply(const Weights& w, const float* x, int64_t rows, int group) {
    const MatmulKernels& kernels = *GetParam();
    const int64_t depth = w.format.depth;
    const Strip strip{&w.format, w.bytes.data(), w.panels};
    const AlignedBuffer sums(rows * kStripColumns * sizeof(float));
    if (group > 0) {
      const AlignedBuffer quantised(rows * quantised_row_bytes(depth, group));
      const auto quantise = w.format.bounded_pairs ? kernels.quantise_bounded : kernels.quantise;
      quantise(x, rows, depth, group, w.format.code, quantised.data());
      kernels.multiply_int8(strip, quantised.data(), rows, group, sums.as<float>());
    } else if (group == kShorts) {
      const AlignedBuffer rounded(rows * short_row_bytes(depth));
      kernels.round_to_shorts(x, rows, depth, depth, rounded.data());
      kernels.multiply_shorts(strip, rounded.data(), rows, sums.as<float>());
    } else {
      kernels.multiply_floats(strip, x, rows, depth, sums.as<float>());
    }
    std::vector<float> out;
    for (int64_t row = 0; row < rows; ++row) {
      const float* first = sums.as<float>() + row * kStripColumns;
      out.insert(out.end(), first, first + w.columns());
    }
    return out;
  }

  // Just enough rows for the tile that runs over decoded weights.
  static int64_t many_rows() {
#if defined(__x86_64__)
    if (GetParam() == &kMatmulZen4) return 26;
#endif
    return 14;
  }

  static int group_for(const Weights& w) { return activation_group(w.format); }

  // `input_error` is how far each activation may have been moved.
  static void expect_near(const Weights& w, const std::vector<float>& x, int group,
                          const std::function<double(int64_t)>& input_error = {}) {
    const int64_t depth = w.format.depth;
    const std::vector<float> out = multiply(w, x.data(), std::ssize(x) / depth, group);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const double* weights = &w.values[i % w.columns() * depth];
      const int64_t first = i / w.columns() * depth;
      const float* inputs = &x[first];
      double sum = 0;
      double bound = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += weights[k] * inputs[k];
        bound += 2e-6 * (std::fabs(weights[k]) + 0.1) * std::fabs(inputs[k]);
        if (input_error) bound += std::fabs(weights[k]) * input_error(first + k);
      }
      ASSERT_NEAR(out[i], sum, bound)
          << "row " << i / w.columns() << ", column " << i % w.columns();
    }
  }

  // Rounding moves a piece by at most 8 / 46,300 of its length, on each side of the product.
  static void expect_near_in_shorts(const Weights& w, const std::vector<float>& x) {
    const int64_t depth = w.format.depth;
    const std::vector<float> out = multiply(w, x.data(), std::ssize(x) / depth, kShorts);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const double* weights = &w.values[i % w.columns() * depth];
      const float* inputs = &x[i / w.columns() * depth];
      const double lengths = std::sqrt(std::inner_product(weights, weights + depth, weights, 0.0) *
                                       std::inner_product(inputs, inputs + depth, inputs, 0.0));
      ASSERT_NEAR(out[i], std::inner_product(weights, weights + depth, inputs, 0.0), 4e-4 * lengths)
          << "row " << i / w.columns() << ", column " << i % w.columns();
    }
  }

  // Each row must come out as it does alone, wherever it is in a pass of any size.
  static void expect_invariant(const Weights& w, int group) {
    const int64_t rows = many_rows() + 12;
    const int64_t depth = w.format.depth;
    std::vector<float> x = exact_inputs(rows, depth);
    for (float& value : x) value = std::sin(value * 100) / 3;
    std::vector<float> alone;
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<float> out = multiply(w, &x[row * depth], 1, group);
      alone.insert(alone.end(), out.begin(), out.end());
    }
    for (int64_t first = 0; first < rows; ++first) {
      const std::vector<float> out = multiply(w, &x[first * depth], rows - first, group);
      ASSERT_TRUE(std::equal(out.begin(), out.end(), alone.begin() + first * w.columns()))
          << rows - first << " rows";
    }
  }
};

PanelFormat blocks(PanelCode code, int64_t block, int64_t count, int variant) {
  return {.code = code,
          .depth = block * count,
          .block = block,
          .zero = variant % 3 == 0 ? 0 : (code == kNibbles ? 8 : 128),
          .header = variant % 2 == 0 ? HeaderCode::kF16 : HeaderCode::kF32,
          .has_offset = variant % 4 < 2};
}

PanelFormat in_words(PanelFormat format) {
  format.header = HeaderCode::kWords;
  format.has_offset = true;
  return format;
}

// Equal neighbours times the highest level are what could overflow a sum of two products.
TEST_P(MatmulTest, BoundedPairsDoNotSaturate) {
  constexpr int64_t kRows = 29;
  for (const int64_t block : {16, 64, 128}) {
    for (const int level : {-1, 0, 255}) {
      PanelFormat format = blocks(kBytes, block, 7, 1);
      format.bounded_pairs = true;
      const Weights w = quantised_weights(format, 3, level);
      std::vector<float> x(kRows * format.depth);
      for (int64_t i = 0; i < std::ssize(x); ++i) {
        const int64_t row = i / format.depth;
        x[i] = row % 3 == 2 ? std::sin(static_cast<float>(i)) : row % 3 == 0 ? 1.0F : -1.0F;
      }
      expect_near(w, x, group_for(w), [](int64_t /*input*/) { return 1.01 / 127; });
      expect_invariant(w, group_for(w));
    }
  }
}

TEST_P(MatmulTest, QuantisedWeightsMatchDoublePrecision) {
  int variant = 0;
  for (const PanelCode code : {kNibbles, kBytes}) {
    for (const int64_t block : {1, 9, 16, 24, 32, 64, 96, 100, 128, 416}) {
      for (const int64_t rows : {int64_t{1}, many_rows()}) {
        SCOPED_TRACE(testing::Message() << "block " << block << ", variant " << ++variant);
        const Weights w = quantised_weights(blocks(code, block, 2, variant + variant / 4),
                                            rows == 1 ? 1 + variant / 2 % kStripPanels : 1);
        const std::vector<float> x = exact_inputs(rows, w.format.depth);
        EXPECT_EQ(group_for(w) > 0, block % 16 == 0);
        if (group_for(w) > 0) expect_near(w, x, group_for(w));
        expect_near(w, x, 0);
      }
    }
  }
}

TEST_P(MatmulTest, HeadersOfWordsMatchDoublePrecision) {
  int variant = 0;
  for (const PanelCode code : {kNibbles, kBytes}) {
    for (const int64_t block : {16, 24, 32, 48, 64, 128}) {
      for (const int64_t rows : {int64_t{1}, int64_t{5}, many_rows()}) {
        SCOPED_TRACE(testing::Message() << "block " << block << ", variant " << ++variant);
        const Weights w = quantised_weights(in_words(blocks(code, block, 3, variant + variant / 3)),
                                            rows == 1 ? 1 + variant % kStripPanels : 2);
        const std::vector<float> x = exact_inputs(rows, w.format.depth);
        if (group_for(w) > 0) expect_near(w, x, group_for(w));
        expect_near(w, x, 0);
      }
    }
  }
}

TEST_P(MatmulTest, SixBitsMatchDoublePrecisionAndDoNotSaturate) {
  for (const int64_t block : {16, 32}) {
    for (int variant = 0; variant < 5; ++variant) {
      SCOPED_TRACE(testing::Message() << "block " << block << ", variant " << variant);
      PanelFormat format = blocks(kSixBits, block, 3, variant);
      format.zero /= 8;
      if (variant == 4) format = in_words(format);
      const Weights w = quantised_weights(format, 1 + variant);
      for (const int group : {0, group_for(w)})
        expect_near(w, exact_inputs(many_rows(), format.depth), group);
      expect_invariant(w, group_for(w));
      for (const int level : {0, 255}) {
        for (const float value : {-3.0F, 3.0F}) {
          expect_near(quantised_weights(format, 1, level), std::vector<float>(format.depth, value),
                      group_for(w));
        }
      }
    }
  }
}

TEST_P(MatmulTest, HeadersOfFactorsMatchDoublePrecision) {
  for (const auto& [code, block] :
       {std::pair{kNibbles, 32}, {kSixBits, 16}, {kSixBits, 32}, {kBytes, 32}}) {
    for (const bool has_offset : {false, true}) {
      SCOPED_TRACE(testing::Message() << "block " << block << ", code " << static_cast<int>(code));
      const Weights w = quantised_weights({.code = code,
                                           .depth = 3 * kFactorRun,
                                           .block = block,
                                           .zero = has_offset ? 0 : 8,
                                           .header = HeaderCode::kFactors,
                                           .has_offset = has_offset},
                                          2);
      for (const int64_t rows : {int64_t{1}, int64_t{5}, many_rows() - 1}) {
        for (const int group : {0, group_for(w)})
          expect_near(w, exact_inputs(rows, w.format.depth), group);
      }
      if (has_offset) expect_invariant(w, group_for(w));
    }
  }
}

TEST_P(MatmulTest, ShortsMatchDoublePrecision) {
  if (GetParam()->multiply_shorts == nullptr) GTEST_SKIP() << "these kernels have no such product";
  for (const int64_t depth : {32, 256, 608}) {
    for (const Weights& w :
         {float_weights(kF16, depth, 5), float_weights(kBf16, depth, 1),
          float_weights(kF32, depth, 2), quantised_weights(blocks(kBytes, 32, depth / 32, 1), 3),
          quantised_weights(in_words(blocks(kNibbles, 8, depth / 8, 1)), 1)}) {
      std::vector<float> x = exact_inputs(15, depth);
      x[depth + 3] = 1e4F;
      std::fill_n(&x[2 * depth], depth, 0);
      expect_near_in_shorts(w, x);
    }
  }
  expect_invariant(float_weights(kF16, 288, 3), kShorts);
}

// A row that is a multiple of a column makes the largest sum, and a lone input the largest short.
TEST_P(MatmulTest, ShortsDoNotOverflow) {
  if (GetParam()->multiply_shorts == nullptr) GTEST_SKIP() << "these kernels have no such product";
  Weights w = float_weights(kF32, kShortPiece, 1);
  for (int column = 0; column < 12; ++column) {
    for (int k = 0; k < kShortPiece; ++k) {
      const float value = k < (1 << column) ? (column % 2 == 0 ? 0.3F : -7.0F) : 0;
      w.values[column * kShortPiece + k] = w.put(0, k * kPanelColumns + column, kF32, value);
    }
  }
  for (const float factor : {1.0F, -1.0F, 1e-15F, 1e15F}) {
    std::vector<float> x(w.values.begin(), w.values.end());
    for (float& value : x) value *= factor;
    expect_near_in_shorts(w, x);
  }
  for (const float tiny : {1e-44F, 1e-23F, 1e-20F}) {
    const std::vector<float> x(kShortPiece, tiny);
    for (const float sum : multiply(w, x.data(), 1, kShorts)) EXPECT_LT(std::fabs(sum), 1e-16);
  }
}

TEST_P(MatmulTest, NonFiniteNumbersSpoilOnlyTheirRowOrColumnOfShorts) {
  if (GetParam()->multiply_shorts == nullptr) GTEST_SKIP() << "these kernels have no such product";
  using Limits = std::numeric_limits<float>;
  for (const float bad : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
    Weights w = float_weights(kF16, 288, 1);
    w.put(0, 7 * kPanelColumns + 4, kF16, bad);
    std::vector<float> x = exact_inputs(5, 288);
    x[288 + 77] = bad;
    const std::vector<float> out = multiply(w, x.data(), 5, kShorts);
    for (size_t i = 0; i < out.size(); ++i)
      ASSERT_EQ(std::isfinite(out[i]), i / 16 != 1 && i % 16 != 4);
  }
}

TEST_P(MatmulTest, FloatWeightsMatchDoublePrecision) {
  for (const PanelCode code : {kF16, kBf16, kF32}) {
    for (const int64_t depth : {1, 15, 17, 97, 385, 1025}) {
      expect_near(float_weights(code, depth, 1 + depth % kStripPanels), exact_inputs(1, depth), 0);
      expect_near(float_weights(code, depth, 1), exact_inputs(13, depth), 0);
    }
  }
}

TEST_P(MatmulTest, ExtremeLevelsAndInputsDoNotSaturate) {
  for (const PanelCode code : {kNibbles, kBytes}) {
    for (const int level : {0, 255}) {
      const PanelFormat stored = blocks(code, 256, 1, 1);
      for (const PanelFormat& format : {stored, in_words(stored)}) {
        const Weights w = quantised_weights(format, 1, level);
        for (const float value : {-3.0F, 3.0F}) {
          expect_near(w, std::vector<float>(256, value), group_for(w));
          expect_near(w, std::vector<float>(many_rows() * 256, value), group_for(w));
        }
      }
    }
  }
}

// Winograd's inner product adds a level to an input within one byte.
TEST_P(MatmulTest, ExtremeInputsOfBothSignsDoNotWrap) {
  constexpr int64_t kRows = 30;
  for (const int64_t block : {16, 48, 64}) {
    for (const int level : {0, 15}) {
      const Weights w = quantised_weights(blocks(kNibbles, block, 17, 1), 3, level);
      std::vector<float> x(kRows * w.format.depth);
      for (int64_t i = 0; i < std::ssize(x); ++i) {
        const int64_t row = i / w.format.depth;
        x[i] = (i >> (row / 6)) % 2 == 0 ? 3 : -3.02F + static_cast<float>(row % 6) / 100;
      }
      expect_near(w, x, group_for(w), [](int64_t /*input*/) { return 3.02 * 0.5 / 112; });
    }
  }
}

TEST_P(MatmulTest, AnOutlierCoarsensOnlyItsOwnGroup) {
  const Weights w = quantised_weights(blocks(kNibbles, 32, 4, 1), 1);
  std::vector<float> x(128);
  for (size_t i = 0; i < x.size(); ++i) x[i] = i < 96 ? std::sin(static_cast<float>(i)) : 0;
  x[100] = 1e4F;
  expect_near(w, x, 32, [](int64_t i) { return i < 96 ? 0.5 / 127 : 0; });
}

TEST_P(MatmulTest, ZeroTinyAndHugeInputsStayFinite) {
  const Weights w = quantised_weights(blocks(kNibbles, 64, 1, 1), 1);
  for (const float value : {0.0F, 1e-44F, 1e-37F, 1e-20F, 1e30F}) {
    expect_near(w, std::vector<float>(64, value), 64, [](int64_t) { return 1e-32; });
  }
}

TEST_P(MatmulTest, NonFiniteInputsSpoilTheirWholeRowAndNoOther) {
  using Limits = std::numeric_limits<float>;
  for (const PanelCode code : {kNibbles, kBytes}) {
    const Weights w = quantised_weights(blocks(code, 64, 3, 2), 2);
    for (const float bad : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
      for (const int64_t rows : {int64_t{2}, many_rows()}) {
        std::vector<float> x = exact_inputs(rows, 192);
        x[192 + 77] = bad;
        for (const int group : {0, 64}) {
          const std::vector<float> out = multiply(w, x.data(), rows, group);
          for (size_t i = 0; i < out.size(); ++i) ASSERT_EQ(std::isfinite(out[i]), i / 32 != 1);
        }
      }
    }
  }
}

TEST_P(MatmulTest, NonFiniteWeightsSpoilTheirColumn) {
  for (const PanelCode code : {kF16, kBf16, kF32}) {
    Weights w = float_weights(code, 3, 1);
    w.put(0, 4, code, std::numeric_limits<float>::infinity());
    w.put(0, 5, code, std::numeric_limits<float>::quiet_NaN());
    const std::vector<float> out = multiply(w, exact_inputs(1, 3).data(), 1, 0);
    for (size_t i = 0; i < out.size(); ++i) EXPECT_EQ(std::isfinite(out[i]), i != 4 && i != 5);
  }
}

TEST_P(MatmulTest, ResultsDependOnNeitherTheNumberOfRowsNorTheirPlace) {
  for (const PanelCode code : {kNibbles, kBytes}) {
    for (const PanelFormat& format :
         {blocks(code, 128, 13, 0), blocks(code, 1680, 1, 3), in_words(blocks(code, 64, 18, 1))}) {
      const Weights w = quantised_weights(format, 5);
      expect_invariant(w, group_for(w));
      expect_invariant(w, 0);
    }
  }
  for (const PanelCode code : {kF16, kBf16, kF32}) expect_invariant(float_weights(code, 401, 7), 0);
}

TEST_P(MatmulTest, OneRowEqualsManyWithEveryKindOfHeader) {
  for (const int64_t block : {32, 64, 96}) {
    for (int variant = 0; variant < 5; ++variant) {
      SCOPED_TRACE(testing::Message() << "block " << block << ", variant " << variant);
      const PanelFormat format = blocks(kNibbles, block, 3, variant);
      const Weights w = quantised_weights(variant < 4 ? format : in_words(format), kStripPanels);
      expect_invariant(w, group_for(w));
    }
  }
}

TEST_P(MatmulTest, AddProductsTouchesOnlyItsCount) {
  const std::vector<float> a(40, 3);
  const std::vector<float> b(40, 5);
  for (const int64_t count : {1, 16, 37}) {
    std::vector<float> sums(40, 1);
    GetParam()->add_products(a.data(), b.data(), sums.data(), count);
    for (int64_t i = 0; i < 40; ++i) EXPECT_EQ(sums[i], i < count ? 16 : 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Table, MatmulTest, testing::ValuesIn(runnable_rows()), name_of_row);

}  // namespace
}  // namespace minnow::kernels
