#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "backends/cpu/linear/linear_steps.h"

namespace minnow::test {

struct Array {
  std::vector<int64_t> shape;
  std::vector<float> values;

  /// Whole multiples of 1/128, up to 112 of them and with -127 in every 16: quantising to int8
  /// loses nothing.
  [[nodiscard]] static Array random(std::vector<int64_t> shape, unsigned seed = 1);
};

/// Runs a step on `inputs`, into outputs of these shapes that start out as NaN.
[[nodiscard]] std::vector<Array> run_step(const cpu::Step& step, std::vector<Array> inputs,
                                          const std::vector<std::vector<int64_t>>& shapes,
                                          int threads = 1);

[[nodiscard]] testing::AssertionResult is_near(const Array& found,
                                               const std::vector<double>& expected);

[[nodiscard]] Matrix float_matrix(int64_t rows, int64_t columns, Storage storage = Storage::kF32,
                                  unsigned seed = 1);
/// Random levels and scales, for the format in `how`. Scales and offsets have so few digits that
/// narrowing them to fp16 loses nothing, and scales of both signs keep them from 8 bits.
[[nodiscard]] Matrix quantised_matrix(int64_t rows, int64_t columns, Quantisation how,
                                      unsigned seed = 1);
/// The same matrix in a new file, `offset` bytes in.
[[nodiscard]] Matrix saved(Matrix matrix, const std::filesystem::path& path, int64_t offset = 3);

[[nodiscard]] Projection projection(Matrix matrix, bool biased = false);

/// The weights, row after row.
[[nodiscard]] std::vector<float> weights_of(const Matrix& matrix);

/// A graph with a node for each op, and their steps.
class LinearLayers {
 public:
  explicit LinearLayers(const std::vector<op::Linear>& ops, const LoadOptions& options = {},
                        Isa isa = default_isa(), int threads = 1);

  /// The outputs of one op for (x, [residual]).
  [[nodiscard]] std::vector<Array> run(std::vector<Array> inputs, int threads = 1,
                                       size_t op = 0) const;

 private:
  Graph graph_;
  std::vector<std::unique_ptr<cpu::Step>> steps_;
};

}  // namespace minnow::test
