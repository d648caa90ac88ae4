#include "convert/quantiser.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/checked.h"
#include "base/half.h"
#include "kernels/quantise.h"
#include "kernels/table.h"

namespace minnow::convert {
namespace {

using kernels::kBandRows;
using kernels::kTileLines;

constexpr int64_t kBlockUnit = 16;
// Source pages are released after this many weights: each release interrupts every thread.
constexpr int64_t kWeightsPerRelease = 1 << 24;

// What the threads share. Bands start on whole bytes, so no two write to one.
struct Job {
  const Matrix& source;
  const Quantisation& how;
  const InputStatistics* statistics;
  std::vector<float> importance;
  std::vector<uint8_t> data;
  std::vector<std::byte> scales;
};

// One thread's memory for quantising kBandRows rows.
class Band {
 public:
  explicit Band(Job& job)
      : job_(job),
        loops_(kernels::choose(kernels::quantise_table(), default_isa())),
        columns_(job.source.columns),
        blocks_(columns_ / job.how.block),
        top_(static_cast<float>((1 << job.how.bits) - 1)),
        row_stride_(columns_ + kBlockUnit),
        rows_(kBandRows * row_stride_),
        lines_(kBandRows * columns_),
        errors_(kBandRows * columns_),
        lows_(kBandRows * blocks_),
        steps_(kBandRows * blocks_),
        levels_(kBandRows * columns_) {}

  void quantise(int64_t first_row) {
    first_row_ = first_row;
    row_count_ = std::min(kBandRows, job_.source.rows - first_row);
    read();
    for (int64_t block = 0; block < blocks_; ++block) choose_grid(block);
    if (job_.statistics == nullptr) {
      const std::array<float, kBandRows> nothing{};
      for (int64_t i = 0; i < columns_; ++i) round(i, nothing.data(), errors_.data());
    } else {
      for (const InputStatistics::Group& group : job_.statistics->groups) round_in_turn(group);
    }
    pack();
  }

 private:
  // Lanes past the matrix's last row keep earlier values, and are never stored.
  void read() {
    for (int64_t row = 0; row < row_count_; ++row) {
      job_.source.read_row(first_row_ + row, std::span(rows_).subspan(row * row_stride_, columns_));
    }
    for (int64_t column = 0; column < columns_; ++column) {
      for (int64_t row = 0; row < kBandRows; ++row) {
        lines_[column * kBandRows + row] = rows_[row * row_stride_ + column];
      }
    }
  }

  // Stores the grid, and keeps it as it will be read back, so that levels allow for its rounding.
  void choose_grid(int64_t block) {
    const int64_t start = block * job_.how.block;
    float* low = &lows_[block * kBandRows];
    float* step = &steps_[block * kBandRows];
    loops_.fit_grid(&lines_[start * kBandRows], &job_.importance[start], job_.how.block, top_, low,
                    step);
    const auto zero = static_cast<float>(job_.how.zero);
    for (int64_t row = 0; row < row_count_; ++row) {
      const int64_t place = 2 * ((first_row_ + row) * blocks_ + block);
      const float offset = store_scale(place, low[row] + zero * step[row]);
      step[row] = store_scale(place + 1, step[row]);
      low[row] = offset - zero * step[row];
      if (!std::isfinite(low[row])) {
        throw Error(ErrorCode::kBadModel, "row {} of tensor '{}' has a weight that is {}",
                    first_row_ + row, job_.source.name, "not finite, or too large for its scale");
      }
    }
  }

  float store_scale(int64_t place, float value) {
    if (job_.how.scale_storage == Storage::kF32) {
      std::memcpy(&job_.scales[place * sizeof(value)], &value, sizeof(value));
      return value;
    }
    const uint16_t half = float_to_half(value);
    std::memcpy(&job_.scales[place * sizeof(half)], &half, sizeof(half));
    return half_to_float(half);
  }

  void round(int64_t column, const float* carried, float* error) {
    const int64_t grid = column / job_.how.block * kBandRows;
    loops_.round_line(&lines_[column * kBandRows], carried, &lows_[grid], &steps_[grid], top_,
                      error);
  }

  // Each column takes up what it can of the errors of those before it.
  void round_in_turn(const InputStatistics::Group& group) {
    const int64_t count = std::ssize(group.columns);
    for (int64_t tile = 0; tile < count; tile += kTileLines) {
      std::array<float, kTileLines * kBandRows> carried{};
      const auto carry = [&](int64_t from, int64_t depth) {
        loops_.add_products(&errors_[from * kBandRows], &group.feedback[tile * group.stride + from],
                            1, group.stride, depth, carried.data(), kBandRows);
      };
      carry(0, tile);
      for (int64_t i = tile; i < std::min(count, tile + kTileLines); ++i) {
        round(group.columns[i], &carried[(i - tile) * kBandRows], &errors_[i * kBandRows]);
        carry(i, 1);
      }
    }
  }

  void pack() {
    std::ranges::transform(lines_, levels_.begin(),
                           [](float level) { return static_cast<uint8_t>(level); });
    const int bits = job_.how.bits;
    const uint8_t* levels = levels_.data();
    const int64_t columns = columns_;
    uint8_t* out = &job_.data[first_row_ * columns * bits / 8];
    uint32_t window = 0;
    int held = 0;
    for (int64_t row = 0; row < row_count_; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        window = window << bits | levels[column * kBandRows + row];
        held += bits;
        if (held < 8) continue;
        held -= 8;
        *out++ = window >> held;
      }
    }
    if (held > 0) *out = window << (8 - held);
  }

  Job& job_;
  const kernels::QuantiseKernels& loops_;
  int64_t columns_;
  int64_t blocks_;
  float top_;
  int64_t row_stride_;  // Padded, or a column's weights would compete for one set of the cache.
  int64_t first_row_ = 0;
  int64_t row_count_ = 0;
  std::vector<float> rows_;
  std::vector<float> lines_;  // Weights, and then their levels.
  std::vector<float> errors_;
  std::vector<float> lows_;
  std::vector<float> steps_;
  std::vector<uint8_t> levels_;
};

}  // namespace

int64_t fitting_block(int64_t columns, int64_t wanted) {
  for (int64_t block = std::min(wanted, columns) / kBlockUnit * kBlockUnit; block > 0;
       block -= kBlockUnit) {
    if (columns % block == 0) return block;
  }
  return columns;
}

Matrix quantise(const Matrix& source, const WeightFormat& format, const InputStatistics* statistics,
                ThreadPool& pool, const CancelToken* cancel) {
  Quantisation how{.bits = format.bits,
                   .block = fitting_block(source.columns, format.block),
                   .zero = 1 << (format.bits - 1),
                   .scale_storage = format.half_scales ? Storage::kF16 : Storage::kF32,
                   .has_offset = true};
  const int64_t count = source.rows * source.columns;
  Job job{source,
          how,
          statistics,
          statistics != nullptr ? statistics->importance : std::vector(source.columns, 1.0F),
          std::vector<uint8_t>(ceil_div(count * how.bits, 8)),
          std::vector<std::byte>(count / how.block * 2 * storage_size(how.scale_storage))};
  std::vector<std::optional<Band>> bands(pool.size());
  const int64_t run = round_up(ceil_div(kWeightsPerRelease, source.columns), kBandRows);
  for (int64_t first = 0; first < source.rows; first += run) {
    check_cancel(cancel);
    const int64_t rows = std::min(run, source.rows - first);
    pool.run(ceil_div(rows, kBandRows), [&](int64_t band, int thread) {
      if (!bands[thread]) bands[thread].emplace(job);
      bands[thread]->quantise(first + band * kBandRows);
    });
    release_rows(source, first, rows);
  }
  how.scales = Bytes(std::move(job.scales));
  return {source.name, source.rows, source.columns, Storage::kQuantised, Bytes(std::move(job.data)),
          how};
}

void release_rows(const Matrix& matrix, int64_t first, int64_t count) {
  const int64_t row_bytes = matrix.columns * storage_size(matrix.storage);
  matrix.data.slice(first * row_bytes, count * row_bytes).release();
}

}  // namespace minnow::convert
