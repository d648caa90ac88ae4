#include <cmath>

#include "harness.h"

namespace minnow::test {
namespace {

std::vector<double> convolved_row(const DeltaShape& shape, const std::vector<float>& filter,
                                  const std::vector<float>& raw, int64_t row) {
  std::vector<double> mixed(shape.channels());
  for (int64_t channel = 0; channel < shape.channels(); ++channel) {
    double sum = 0;
    for (int64_t back = 0; back < shape.taps && back <= row; ++back) {
      sum += double{filter[(channel + 1) * shape.taps - 1 - back]} *
             raw[(row - back) * shape.channels() + channel];
    }
    mixed[channel] = sum / (1 + std::exp(-sum));
  }
  for (int64_t head = 0; shape.normalise && head < 2 * shape.key_heads; ++head) {
    const std::span vector(&mixed[head * shape.key_size], shape.key_size);
    double squares = 1e-6;
    for (const double x : vector) squares += x * x;
    for (double& x : vector) x /= std::sqrt(squares);
  }
  return mixed;
}

std::vector<double> reference(const DeltaShape& shape, const Rows& rows) {
  const std::vector<float> filter = shape.filter();
  const int64_t size = shape.key_size;
  std::vector<double> matrices(shape.value_heads * shape.value_size * size);
  std::vector<double> out;
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::vector<double> mixed = convolved_row(shape, filter, rows.inputs[0], row);
    for (int64_t column = 0; column < shape.value_heads * shape.value_size; ++column) {
      const int64_t head = column / shape.value_size;
      const double* q = &mixed[head / (shape.value_heads / shape.key_heads) * size];
      const double* k = q + shape.key_heads * size;
      const double decay = std::exp(double{rows.inputs[1][row * shape.value_heads + head]});
      double* s = &matrices[column * size];
      double error = mixed[2 * shape.key_heads * size + column];
      for (int64_t i = 0; i < size; ++i) {
        s[i] *= decay;
        error -= s[i] * k[i];
      }
      const double change = error * rows.inputs[2][row * shape.value_heads + head];
      double result = 0;
      for (int64_t i = 0; i < size; ++i) {
        s[i] += k[i] * change;
        result += s[i] * q[i];
      }
      out.push_back(result / std::sqrt(size));
    }
  }
  return out;
}

void expect_matches(const DeltaShape& shape, const Rows& rows) {
  const std::vector<double> expected = reference(shape, rows);
  for (const Isa isa : kernel_isas()) {
    Harness harness(shape.graph(), isa, CacheType::kF16);
    EXPECT_LT(largest_difference(harness.feed(*harness.new_state(), rows), expected), 2e-6)
        << isa_name(isa) << ", key size " << shape.key_size;
  }
}

TEST(DeltaRule, MatchesTheReferenceForEveryShape) {
  for (const DeltaShape& shape : std::vector<DeltaShape>{{1, 1, 128, 128, 4},
                                                         {2, 4, 16, 32, 4},
                                                         {2, 6, 24, 37, 2},
                                                         {3, 3, 5, 3, 1},
                                                         {1, 2, 33, 70, 9},
                                                         {1, 1, 4, 8, 3, false}}) {
    expect_matches(shape, shape.random_rows(70, 1));
  }
}

TEST(DeltaRule, DoesNotDriftOverALongRun) {
  const DeltaShape shape{1, 1, 8, 8, 4};
  Rows rows = shape.random_rows(4000, 2);
  rows.inputs[1] = random_between(rows.count, 3, -1e-3F, 0);
  expect_matches(shape, rows);
}

TEST(DeltaRule, ForgetsEverythingAtAnInfiniteDecay) {
  const DeltaShape shape{1, 1, 8, 8, 4};
  Rows rows = shape.random_rows(10, 4);
  rows.inputs[1][4] = -INFINITY;
  rows.inputs[1][7] = -200;
  expect_matches(shape, rows);
}

TEST(DeltaRule, IsIdenticalWhateverTheChunksAndThreads) {
  for (const int64_t taps : {1, 4}) {
    const DeltaShape shape{3, 6, 20, 37, taps};
    const Rows rows = shape.random_rows(200, 5);
    for (const Isa isa : kernel_isas()) {
      Harness serial(shape.graph(), isa, CacheType::kF16);
      const auto whole = serial.new_state();
      const std::vector<float> expected = serial.feed(*whole, rows);
      for (const int threads : {1, 3}) {
        Harness harness(shape.graph(), isa, CacheType::kF16, threads);
        const auto state = harness.new_state();
        EXPECT_TRUE(harness.feed_in_chunks(*state, rows, {1, 1, 2, 65, 3, 1, 64}) == expected);
        EXPECT_TRUE(state->contents() == whole->contents());
      }
    }
  }
}

}  // namespace
}  // namespace minnow::test
