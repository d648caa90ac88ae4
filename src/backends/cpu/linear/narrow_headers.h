#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/matrix.h"
#include "kernels/matmul.h"

// Rounding a matrix's scales and offsets to a narrower header than its file has. In blocks of 64
// weights of 4 bits, two fp32 numbers are a fifth of all that decoding reads.
//
// Each block is judged against its own step between levels, never against larger blocks, since its
// small weights may meet very large activations. Its *error* is the variance that narrowing adds to
// its weights, as a share of the step^2 / 12 that rounding them to levels has added already. So an
// offset that moves by a hundredth of a step is an error of 12 / 100^2 = 0.0012.

namespace minnow::cpu {

/// The errors of some blocks.
struct HeaderErrors {
  double sum = 0;
  int64_t blocks = 0;
  bool has_large = false;  // Whether any is above 1, or is not a number.

  void add(const HeaderErrors& more);
  /// Whether none is large, and their mean is at most 0.005.
  [[nodiscard]] bool are_small() const;
};

/// The level whose offset a narrowed header holds. In the middle, that offset is small, and the
/// error of the scale is multiplied least.
[[nodiscard]] int middle_level(const Quantisation& how);

/// Narrows a quantised matrix a row at a time. The matrix must outlive it.
class HeaderNarrower {
 public:
  /// `format` has HeaderCode::kWords or kF16, offsets, and the middle level as its zero.
  HeaderNarrower(const Matrix& matrix, const kernels::PanelFormat& format);

  [[nodiscard]] HeaderErrors measure(int64_t row);
  /// Writes the row's numbers as one column of the headers of `panel`.
  void write(int64_t row, int column, std::byte* panel);

 private:
  /// Fills the members below. Returns false if the row has a number that is not finite.
  bool narrow(int64_t row);
  void round_to_words();
  void round_to_halves();

  const Matrix& matrix_;
  kernels::PanelFormat format_;
  std::vector<float> stored_;
  // For each block of the row: its numbers, those that the kernels will read, and their bits.
  std::vector<float> scales_;
  std::vector<float> offsets_;
  std::vector<float> new_scales_;
  std::vector<float> new_offsets_;
  std::vector<uint16_t> words_;  // With halves, the scales and then the offsets.
  uint32_t lead_ = 0;
};

}  // namespace minnow::cpu
