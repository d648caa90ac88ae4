#include "formats/mnn/write_weights.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/half.h"

namespace minnow::mnn {
namespace {

constexpr int64_t kWeightsPerWrite = 1 << 18;
constexpr float kLargestHalf = 65504;

}  // namespace

WeightWriter::Record WeightWriter::add_matrix(const Matrix& matrix, std::span<const float> bias,
                                              bool as_halves) {
  const int64_t start = file_.size();
  Record record{.wide_dims = std::max(matrix.rows, matrix.columns) > UINT16_MAX};
  if (matrix.is_quantised()) append_header(matrix, record.wide_dims);
  record.place.data_offset = file_.size();
  if (matrix.is_quantised()) {
    const int64_t bytes = ceil_div(matrix.rows * matrix.columns * matrix.quantisation.bits, 8);
    file_.append(matrix.data.span().first(bytes));
  } else {
    append_rows(matrix, as_halves);
  }
  record.place.scales_offset = file_.size();
  record.place.scales_size = matrix.quantisation.scales.size();
  file_.append(matrix.quantisation.scales.span());
  file_.append(std::as_bytes(bias));

  const int64_t buffer_size = record.place.scales_offset - start;
  const auto bias_size = static_cast<int64_t>(bias.size_bytes());
  if (matrix.is_quantised() || as_halves) {
    record.external = {start, buffer_size, record.place.scales_size, bias_size, 0};
  } else {
    record.external = {start, buffer_size, bias_size};
  }
  return record;
}

std::vector<int64_t> WeightWriter::add_widened(Storage storage, const Bytes& bytes, int64_t count) {
  const int64_t start = file_.size();
  const int size = storage_size(storage);
  std::vector<float> floats;
  for (int64_t first = 0; first < count; first += kWeightsPerWrite) {
    floats.resize(std::min(kWeightsPerWrite, count - first));
    const Bytes part = bytes.slice(first * size, std::ssize(floats) * size);
    read_floats(storage, part.data(), floats);
    part.release();
    file_.append(std::as_bytes(std::span(floats)));
  }
  return {start, file_.size() - start};
}

std::vector<int64_t> WeightWriter::add_floats(std::initializer_list<std::span<const float>> parts) {
  std::vector<int64_t> external{file_.size()};
  for (const std::span<const float> part : parts) {
    file_.append(std::as_bytes(part));
    external.push_back(static_cast<int64_t>(part.size_bytes()));
  }
  return external;
}

// The number of extents, the extents, and the table of signed levels after its length.
void WeightWriter::append_header(const Matrix& matrix, bool wide_dims) {
  const Quantisation& how = matrix.quantisation;
  const int levels = 1 << how.bits;
  if (how.zero != levels / 2 || !how.levels.empty()) {
    throw Error(ErrorCode::kUnsupported, "the levels of '{}' are not centred on zero", matrix.name);
  }
  std::vector<uint8_t> header{2};
  for (const int64_t extent : {matrix.rows, matrix.columns}) {
    for (int byte = 0; byte < (wide_dims ? 4 : 2); ++byte) header.push_back(extent >> (8 * byte));
  }
  header.push_back(static_cast<uint8_t>(levels));  // 256 is stored as 0.
  for (int level = 0; level < levels; ++level) header.push_back(level - how.zero);
  file_.append(std::as_bytes(std::span(header)));
}

void WeightWriter::append_rows(const Matrix& matrix, bool as_halves) {
  const int64_t band = ceil_div(kWeightsPerWrite, matrix.columns);
  std::vector<float> floats;
  std::vector<uint16_t> halves;
  for (int64_t first = 0; first < matrix.rows; first += band) {
    const int64_t rows = std::min(band, matrix.rows - first);
    floats.resize(rows * matrix.columns);
    for (int64_t row = 0; row < rows; ++row) {
      matrix.read_row(first + row, std::span(floats).subspan(row * matrix.columns, matrix.columns));
    }
    if (!as_halves) {
      file_.append(std::as_bytes(std::span(floats)));
      continue;
    }
    if (!std::ranges::all_of(floats, [](float x) { return std::abs(x) <= kLargestHalf; })) {
      throw Error(ErrorCode::kBadModel, "'{}' has a weight that 16 bits cannot hold", matrix.name);
    }
    halves.resize(floats.size());
    std::ranges::transform(floats, halves.begin(), float_to_half);
    file_.append(std::as_bytes(std::span(halves)));
  }
}

}  // namespace minnow::mnn
