// gguf_driver FILE TENSOR
//
// Writes the tensor's weights as floats three times: as read_row() gives them, as fetch_row() does,
// and as the back ends' packers have them, from levels and scales.

#include <cstdio>
#include <span>
#include <vector>

#include "formats/gguf/file.h"

namespace minnow {
namespace {

void read_as_packed(const Matrix& matrix, int64_t row, std::span<float> out) {
  if (!matrix.is_quantised()) return matrix.read_row(row, out);
  std::vector<uint8_t> levels(matrix.columns);
  std::vector<float> scales(matrix.blocks_per_row());
  std::vector<float> offsets(scales.size());
  matrix.read_levels(row, levels);
  matrix.read_scales(row, scales, offsets);
  const Quantisation& how = matrix.quantisation;
  for (int64_t i = 0; i < matrix.columns; ++i) {
    MINNOW_ASSERT(levels[i] >> how.level_bits() == 0);
    const float offset = how.has_offset ? offsets[i / how.block] : 0;
    out[i] = static_cast<float>(levels[i] - how.zero) * scales[i / how.block] + offset;
  }
}

void write_weights(const char* path, const char* name) {
  const gguf::File file(path);
  const gguf::Tensor& tensor = file.tensors().at(name);
  const Matrix matrix = file.matrix(tensor, 0, tensor.rows());
  matrix.validate();
  std::vector<float> values(matrix.columns);
  for (int way = 0; way < 3; ++way) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      if (way == 0) matrix.read_row(row, values);
      if (way == 1) matrix.fetch_row(row, values);
      if (way == 2) read_as_packed(matrix, row, values);
      std::fwrite(values.data(), sizeof(float), values.size(), stdout);
    }
  }
}

}  // namespace
}  // namespace minnow

int main(int count, char** arguments) {
  if (count != 3) return 2;
  minnow::write_weights(arguments[1], arguments[2]);
  return 0;
}
