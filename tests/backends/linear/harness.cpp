#include "backends/linear/harness.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>

#include "base/files.h"
#include "base/half.h"
#include "base/mapped_file.h"

namespace minnow::test {
namespace {

int64_t count_of(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// Whole multiples of `limit / steps`.
Bytes random_numbers(int64_t count, Storage storage, float limit, float steps, unsigned seed) {
  std::vector<float> values = Array::random({count}, seed).values;
  for (float& value : values) value = std::round(value * steps) / steps * limit;
  if (storage == Storage::kF32) return Bytes(std::move(values));
  std::vector<uint16_t> halves(count);
  std::ranges::transform(values, halves.begin(),
                         storage == Storage::kF16 ? float_to_half : float_to_bfloat);
  return Bytes(std::move(halves));
}

}  // namespace

Array Array::random(std::vector<int64_t> shape, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count_of(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = (i % 16 == 7 ? -127 : static_cast<float>(random() % 240) - 127) / 128;
  }
  return {std::move(shape), std::move(values)};
}

std::vector<Array> run_step(const cpu::Step& step, std::vector<Array> inputs,
                            const std::vector<std::vector<int64_t>>& shapes, int threads) {
  const size_t input_count = inputs.size();
  std::vector<Array> arrays = std::move(inputs);
  for (const auto& shape : shapes) arrays.push_back({shape, std::vector(count_of(shape), NAN)});
  std::vector<cpu::Tensor> tensors(arrays.size());
  std::vector<const cpu::Tensor*> pointers;
  for (size_t i = 0; i < arrays.size(); ++i) {
    tensors[i] = {arrays[i].values.data(), std::ssize(arrays[i].values),
                  static_cast<int>(arrays[i].shape.size())};
    std::ranges::copy(arrays[i].shape, tensors[i].extents.begin());
    pointers.push_back(&tensors[i]);
  }
  ThreadPool pool(threads);
  AlignedBuffer scratch;
  const std::span all(pointers);
  step.run({all.first(input_count), all.subspan(input_count), {}, {}, pool, scratch});
  arrays.erase(arrays.begin(), arrays.begin() + input_count);
  return arrays;
}

testing::AssertionResult is_near(const Array& found, const std::vector<double>& expected) {
  if (found.values.size() != expected.size()) return testing::AssertionFailure() << "wrong size";
  double largest = 1;
  for (const double value : expected) largest = std::max(largest, std::fabs(value));
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::fabs(found.values[i] - expected[i]) <= 1e-5 * largest) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << found.values[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

Matrix float_matrix(int64_t rows, int64_t columns, Storage storage, unsigned seed) {
  return {"floats", rows, columns, storage,
          random_numbers(rows * columns, storage, 0.3F, 128, seed + 9)};
}

Matrix quantised_matrix(int64_t rows, int64_t columns, Quantisation how, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<uint32_t> stream((rows * columns * how.bits + 31) / 32);
  std::ranges::generate(stream, std::ref(random));
  how.scales = random_numbers(rows * columns / how.block * (how.has_offset ? 2 : 1),
                              how.scale_storage, 0.25F / (1 << how.bits), 8, seed + 5);
  Matrix matrix{"levels", rows, columns, Storage::kQuantised, Bytes(std::move(stream)), how};
  matrix.validate();
  return matrix;
}

Matrix saved(Matrix matrix, const std::filesystem::path& path, int64_t offset) {
  Bytes& scales = matrix.quantisation.scales;
  AtomicFile file(path);
  file.write_at(offset, matrix.data.span());
  file.write_at(offset + matrix.data.size(), scales.span());
  file.commit();
  const Bytes all(MappedFile::open(path));
  scales = all.slice(offset + matrix.data.size(), scales.size());
  matrix.data = all.slice(offset, matrix.data.size());
  return matrix;
}

Projection projection(Matrix matrix, bool biased) {
  std::vector<float> bias = Array::random({biased ? matrix.rows : 0}, 77).values;
  return {std::make_shared<Matrix>(std::move(matrix)), std::move(bias)};
}

std::vector<float> weights_of(const Matrix& matrix) {
  std::vector<float> weights(matrix.rows * matrix.columns);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    matrix.read_row(row, std::span(weights).subspan(row * matrix.columns, matrix.columns));
  }
  return weights;
}

LinearLayers::LinearLayers(const std::vector<op::Linear>& ops, const LoadOptions& options, Isa isa,
                           int threads) {
  for (const op::Linear& op : ops) graph_.nodes.push_back({std::make_shared<Op>(op)});
  ThreadPool pool(threads);
  steps_ = cpu::make_linear_steps(graph_, isa, options, /*decodes=*/true, pool);
}

std::vector<Array> LinearLayers::run(std::vector<Array> inputs, int threads, size_t op) const {
  const op::Linear& linear = *graph_.nodes[op].as<op::Linear>();
  std::vector<std::vector<int64_t>> shapes;
  shapes.reserve(linear.parts.size());
  for (const Projection& part : linear.parts)
    shapes.push_back({inputs[0].shape[0], part.weight->rows});
  if (linear.gated) shapes.pop_back();
  return run_step(*steps_[op], std::move(inputs), shapes, threads);
}

}  // namespace minnow::test
