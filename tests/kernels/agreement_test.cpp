// Each row of the tables that only back ends' tests reach, against the portable row. Those tests
// hold the portable row to independent references, but are too long to run under an emulator.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "base/memory.h"
#include "kernels/attention.h"
#include "kernels/delta.h"
#include "kernels/matmul.h"
#include "kernels/quantise.h"
#include "kernels/table.h"

namespace minnow::kernels {
namespace {

using Floats = std::vector<float>;

Floats noise(int64_t count, int seed, float low = -1) {
  std::minstd_rand random(seed);
  std::uniform_real_distribution<float> uniform(low, 1);
  Floats values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

/// Zeroed floats on a cache line.
AlignedBuffer aligned_floats(int64_t count) {
  AlignedBuffer buffer(count * sizeof(float));
  std::fill_n(buffer.as<float>(), count, 0.0F);
  return buffer;
}

class AgreementTest : public testing::TestWithParam<Isa> {
 protected:
  /// `compute` takes a row of `table`. The rows may round differently, and sum in another order.
  template <typename Row, typename Compute>
  static void expect_agreement(std::span<const Row* const> table, Compute compute) {
    const Floats expected = compute(*table.back());
    const Floats actual = compute(choose(table, GetParam()));
    ASSERT_EQ(actual.size(), expected.size());
    float largest = 0;
    for (const float value : expected) largest = std::max(largest, std::abs(value));
    ASSERT_GT(largest, 0);
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i], 1e-5 * largest) << "element " << i;
    }
  }
};

/// `queries` rows that each see up to their own position, across two spans.
Floats attend(const AttentionKernels& kernels, const HeadLayout& layout, int64_t queries) {
  constexpr int64_t kKeys = kSpanPositions + 45;
  constexpr int64_t kPages = 2 * kSpanPositions / kPagePositions;
  const AlignedBuffer memory = aligned_floats(kPages * layout.bytes / 4);
  std::array<const std::byte*, kPages> pages{};
  for (int64_t page = 0; page < kPages; ++page) pages[page] = memory.data() + page * layout.bytes;
  const Floats numbers = noise(7 * kKeys + layout.key_size + layout.value_size, 1);
  for (int64_t key = 0; key < kKeys; ++key) {
    std::byte* head = memory.data() + key / kPagePositions * layout.bytes;
    EXPECT_TRUE(kernels.store(layout, &numbers[7 * key], &numbers[5 * key + layout.key_size], head,
                              key % kPagePositions));
  }

  const Floats rows = noise(queries * layout.key_size, 2);
  const Floats mask = noise(kKeys, 3);
  std::vector<Visibility> visible(queries);
  for (int64_t query = 0; query < queries; ++query) {
    visible[query] = {3 + query, kKeys - queries + query + 1, query % 2 ? mask.data() : nullptr};
  }
  const float cap = queries == 5 ? 2 : 0;
  const QueryTile tile{rows.data(), visible.data(), queries, 3, kKeys, cap};
  const AlignedBuffer scratch = aligned_floats(kPanelSize + queries * kScoreStride);
  const AlignedBuffer partials = aligned_floats(queries * layout.partial_size);
  const AlignedBuffer running = aligned_floats(queries * layout.partial_size);
  const auto running_of = [&](int64_t query) {
    return running.as<float>() + query * layout.partial_size;
  };
  for (int64_t query = 0; query < queries; ++query) {
    start_partial(layout, nullptr, running_of(query));
  }
  for (const int64_t span : {0, 1}) {
    kernels.attend(layout, {pages.data(), 0}, tile, span,
                   {{pages[4], pages[5], pages[6], pages[7]}}, scratch.as<float>(),
                   partials.as<float>());
    kernels.merge(layout, partials.as<float>(), running.as<float>(), queries);
  }
  Floats out(queries * layout.value_size);
  for (int64_t query = 0; query < queries; ++query) {
    kernels.finish(layout, running_of(query), &out[query * layout.value_size]);
  }
  return out;
}

TEST_P(AgreementTest, Attention) {
  for (const PageFormat format : {PageFormat::kF32, PageFormat::kF16, PageFormat::kI8}) {
    for (const int64_t queries : {1, 2, 3, 4, 5, 6, 27}) {
      SCOPED_TRACE(testing::Message() << "format " << static_cast<int>(format) << ", " << queries);
      const HeadLayout layout(format, queries == 2 ? 100 : 24, queries <= 3 ? 88 : 20);
      expect_agreement(attention_table(),
                       [&](const auto& kernels) { return attend(kernels, layout, queries); });
    }
  }
}

TEST_P(AgreementTest, DeltaRule) {
  constexpr int64_t kSize = 37;
  constexpr int64_t kColumns = 43;
  constexpr int64_t kRows = 4;
  expect_agreement(delta_table(), [&](const DeltaKernels& kernels) {
    Floats queries = noise(kRows * kSize, 1);
    Floats keys = noise(kRows * kSize, 2);
    const Floats values = noise(kRows * kColumns, 3);
    Floats overlaps(kRows);
    for (int64_t row = 0; row < kRows; ++row) {
      overlaps[row] =
          kernels.scale_query_and_key(&queries[row * kSize], &keys[row * kSize], kSize, row > 0);
    }
    // The outputs, and then the last state.
    Floats out((kRows + kSize) * kColumns);
    const int64_t width = kernels.strip_columns;
    for (int64_t first = 0; first < kColumns; first += width) {
      const int64_t columns = std::min(width, kColumns - first);
      const AlignedBuffer state = aligned_floats(kSize * width);
      const AlignedBuffer change = aligned_floats(width);
      DeltaUpdate pending{1, keys.data(), change.as<float>()};
      for (int64_t row = 0; row < kRows; ++row) {
        const DeltaRow inputs{.query = &queries[row * kSize],
                              .key = &keys[row * kSize],
                              .value = &values[row * kColumns + first],
                              .columns = columns,
                              .overlap = overlaps[row],
                              .decay = 0.9F,
                              .beta = 0.6F,
                              .cold = row % 2 == 0};
        kernels.step(pending, inputs, kSize, state.as<float>(), state.as<float>(),
                     change.as<float>(), &out[row * kColumns + first]);
        pending = {inputs.decay, inputs.key, change.as<float>()};
      }
      kernels.update(pending, kSize, state.as<float>(), state.as<float>());
      for (int64_t k = 0; k < kSize; ++k) {
        std::copy_n(state.as<float>() + k * width, columns, &out[(kRows + k) * kColumns + first]);
      }
    }
    return out;
  });
}

TEST_P(AgreementTest, ShortConvolution) {
  const Floats inputs = noise(200, 1);
  const Floats filter = noise(200, 2);
  const std::array rows{inputs.data(), &inputs[50], &inputs[100], &inputs[150]};
  expect_agreement(delta_table(), [&](const DeltaKernels& kernels) {
    Floats out(50);
    kernels.convolve(rows.data(), filter.data(), 50, 4, 5, 39, out.data());
    return out;
  });
}

TEST_P(AgreementTest, Winograd) {
  constexpr int64_t kChannels = 21;
  constexpr int kPlanes = kWinogradInputs * kWinogradInputs;
  constexpr int kOutputs = kWinogradOutputs * kWinogradOutputs;
  constexpr int64_t kStride = 32 * kPanelColumns;
  const Floats numbers = noise(kChannels * 9 * kPanelColumns, 1);
  const AlignedBuffer panel = aligned_floats(kChannels * 9 * kPanelColumns);
  std::ranges::copy(numbers, panel.as<float>());
  expect_agreement(matmul_table(), [&](const MatmulKernels& kernels) {
    const AlignedBuffer planes = aligned_floats(kPlanes * kStride);
    kernels.winograd_filter(panel.as<float>(), kChannels, planes.as<float>(), kStride);
    return Floats(planes.as<float>(), planes.as<float>() + kPlanes * kStride);
  });
  expect_agreement(matmul_table(), [&](const MatmulKernels& kernels) {
    const AlignedBuffer planes = aligned_floats(kPlanes * kStride);
    Floats out(kOutputs * kChannels);
    std::array<const float*, kPlanes> inputs{};
    std::array<float*, kOutputs> outputs{};
    for (int i = 0; i < kPlanes; ++i) inputs[i] = &numbers[i * kChannels];
    for (int i = 0; i < kOutputs; ++i) outputs[i] = &out[i * kChannels];
    kernels.winograd_input(inputs.data(), kChannels, planes.as<float>(), kStride);
    kernels.winograd_output(planes.as<float>(), kStride, numbers.data(), kChannels, outputs.data());
    return out;
  });
}

TEST_P(AgreementTest, ConvertersLoops) {
  constexpr int64_t kLines = 32;
  const Floats lines = noise(kLines * kBandRows, 1);
  const Floats importance = noise(kLines, 2, 0.5F);
  const Floats factors = noise(kLines * kTileLines, 3);
  // Rows may choose different grids among nearly equal ones, so it is the errors that must agree.
  const auto squared_error = [&](const QuantiseKernels& kernels) {
    Floats low(kBandRows);
    Floats step(kBandRows);
    Floats error(kBandRows);
    const Floats carried(kBandRows);
    Floats levels = lines;
    kernels.fit_grid(lines.data(), importance.data(), kLines, 15, low.data(), step.data());
    double sum = 0;
    for (int64_t at = 0; at < kLines * kBandRows; at += kBandRows) {
      kernels.round_line(&levels[at], carried.data(), low.data(), step.data(), 15, error.data());
      for (int64_t lane = 0; lane < kBandRows; ++lane) {
        EXPECT_NEAR(low[lane] + levels[at + lane] * step[lane] + error[lane], lines[at + lane],
                    1e-6);
        sum += importance[at / kBandRows] * error[lane] * error[lane];
      }
    }
    return sum;
  };
  const double expected = squared_error(*quantise_table().back());
  EXPECT_NEAR(squared_error(choose(quantise_table(), GetParam())), expected, 1e-3 * expected);

  expect_agreement(quantise_table(), [&](const QuantiseKernels& kernels) {
    Floats out = noise(kTileLines * kBandRows, 4);
    kernels.add_products(lines.data(), factors.data(), kTileLines, 1, kLines, out.data(),
                         kBandRows);
    kernels.add_scaled(lines.data(), 0.3F, out.data(), 101);
    return out;
  });
}

INSTANTIATE_TEST_SUITE_P(Table, AgreementTest,
                         testing::ValuesIn(supported_isas().begin(), supported_isas().end()),
                         [](const auto& isa) { return std::string(isa_name(isa.param)); });

}  // namespace
}  // namespace minnow::kernels
