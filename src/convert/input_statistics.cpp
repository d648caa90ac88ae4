#include "convert/input_statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/checked.h"
#include "base/error.h"
#include "base/finite.h"
#include "kernels/quantise.h"
#include "kernels/table.h"

namespace minnow::convert {
namespace {

using kernels::kBandRows;
using kernels::kTileLines;
using kernels::QuantiseKernels;

// Rounding a weight costs half this many multiply-adds, and factoring grows with its square.
constexpr int64_t kMaxGroup = 640;
constexpr int64_t kSamplesPerSweep = 128;  // So that two panels of them fit the first cache.
// An input that the samples hardly used still counts for this share of the median one.
constexpr float kImportanceFloor = 0.05F;

// The lower triangle of the second moments of some neighbouring columns.
struct Moments {
  int64_t first = 0;
  int64_t count = 0;
  int64_t stride = 0;
  std::vector<float> sums;

  [[nodiscard]] float at(int64_t a, int64_t b) const {
    return sums[std::max(a, b) * stride + std::min(a, b)];
  }
};

void add_samples(Moments& moments, std::span<const float> inputs, int64_t columns,
                 const QuantiseKernels& loops, ThreadPool& pool) {
  const int64_t samples = std::ssize(inputs) / columns;
  const int64_t panels = moments.stride / kBandRows;
  std::vector<float> packed(samples * moments.stride);  // [panels, samples, kBandRows].
  const auto line = [&](int64_t panel, int64_t sample) {
    return &packed[(panel * samples + sample) * kBandRows];
  };
  pool.run(panels, [&](int64_t panel, int) {
    const int64_t start = panel * kBandRows;
    for (int64_t sample = 0; sample < samples; ++sample) {
      std::copy_n(&inputs[sample * columns + moments.first + start],
                  std::min(kBandRows, moments.count - start), line(panel, sample));
    }
  });
  pool.run(panels, [&](int64_t panel, int) {
    for (int64_t sample = 0; sample < samples; sample += kSamplesPerSweep) {
      const int64_t depth = std::min(kSamplesPerSweep, samples - sample);
      for (int64_t row = panel * kBandRows; row < moments.stride; row += kTileLines) {
        loops.add_products(line(panel, sample), line(row / kBandRows, sample) + row % kBandRows,
                           kBandRows, 1, depth,
                           &moments.sums[row * moments.stride + panel * kBandRows], moments.stride);
      }
    }
  });
}

// Writes the group's part of `importance`.
InputStatistics::Group factor(const Moments& moments, float caution, float floor,
                              const QuantiseKernels& loops, std::span<float> importance) {
  const int64_t count = moments.count;
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(-moments.at(i, i), i); });

  InputStatistics::Group group{.columns = order, .stride = round_up(count, kTileLines)};
  group.feedback.resize(group.stride * group.stride);
  std::vector<float> diagonal(count);
  for (int64_t j = count - 1; j >= 0; --j) {
    float* row = &group.feedback[j * group.stride];
    for (int64_t i = 0; i <= j; ++i) row[i] = moments.at(order[j], order[i]);
    const float damping = caution * row[j] + floor;
    row[j] += damping;
    for (int64_t later = j + 1; later < count; ++later) {
      const float* done = &group.feedback[later * group.stride];
      loops.add_scaled(done, -done[j] * diagonal[later], row, j + 1);
    }
    diagonal[j] = std::max(row[j], damping);  // It can be less only through rounding.
    row[j] = 0;
    for (int64_t i = 0; i < j; ++i) row[i] /= diagonal[j];
    group.columns[j] += moments.first;
    importance[group.columns[j]] = diagonal[j];
  }
  return group;
}

// Of the columns' energies: the median, but never 0, nor vanishing beside the largest.
float typical_energy(std::span<const Moments> groups) {
  std::vector<float> energies;
  for (const Moments& moments : groups) {
    for (int64_t i = 0; i < moments.count; ++i) energies.push_back(moments.at(i, i));
  }
  if (!all_finite(energies)) {
    throw Error(ErrorCode::kNumeric, "its inputs are not finite");
  }
  std::ranges::sort(energies);
  return energies.back() > 0 ? std::max(energies[energies.size() / 2], energies.back() * 1e-9F) : 1;
}

}  // namespace

InputStatistics measure_inputs(std::span<const float> inputs, int64_t columns, float caution,
                               ThreadPool& pool) {
  const QuantiseKernels& loops = kernels::choose(kernels::quantise_table(), default_isa());
  const int64_t width = round_up(ceil_div(columns, ceil_div(columns, kMaxGroup)), kBandRows);
  std::vector<Moments> moments;
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first);
    const int64_t stride = round_up(count, kBandRows);
    moments.push_back({first, count, stride, std::vector<float>(stride * stride)});
    add_samples(moments.back(), inputs, columns, loops, pool);
  }

  const float floor = kImportanceFloor * typical_energy(moments);
  InputStatistics statistics;
  statistics.importance.resize(columns);
  statistics.groups.resize(moments.size());
  pool.run(std::ssize(moments), [&](int64_t i, int) {
    statistics.groups[i] = factor(moments[i], caution, floor, loops, statistics.importance);
  });
  const float largest = std::ranges::max(statistics.importance);
  for (float& importance : statistics.importance) importance /= largest;
  return statistics;
}

}  // namespace minnow::convert
