#include "backends/gpu/probes.h"

#include <cmath>

#include "base/files.h"
#include "base/half.h"
#include "base/hash.h"
#include "base/mapped_file.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kProbeBlock = 32;
constexpr int64_t kProbeHead = 64;

// Spread over [-1, 1].
std::vector<float> probe_values(int64_t count, uint64_t seed = 0) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(hash_number(i, seed) % 2001) / 1000 - 1;
  return values;
}

// Its sums are about as large as its inputs. With 16 bits it is not quantised.
Projection probe_layer(int64_t outputs, int64_t inputs, int bits = 4, uint64_t seed = 0) {
  const float size = 1 / std::sqrt(static_cast<float>(inputs));
  if (bits == 16) {
    std::vector<uint16_t> halves;
    for (const float value : probe_values(outputs * inputs, seed)) {
      halves.push_back(float_to_half(value * size));
    }
    return {std::make_shared<Matrix>(
        Matrix{"probe", outputs, inputs, Storage::kF16, Bytes(std::move(halves))})};
  }
  std::vector<uint64_t> levels(outputs * inputs * bits / 64);
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = hash_number(i, seed);
  const int zero = 1 << (bits - 1);
  std::vector<float> scales = probe_values(outputs * inputs / kProbeBlock, seed);
  for (float& scale : scales) scale *= 2 * size / static_cast<float>(zero);
  return {std::make_shared<Matrix>(Matrix{
      "probe",
      outputs,
      inputs,
      Storage::kQuantised,
      Bytes(std::move(levels)),
      {.bits = bits, .block = kProbeBlock, .zero = zero, .scales = Bytes(std::move(scales))}})};
}

ValueId probe_norm(GraphBuilder& builder, ValueId x) {
  const int64_t width = builder.extent(x, 1).constant();
  return builder.norm(x, {.rms = true, .epsilon = 1e-5F, .gain = probe_values(width, 1)});
}

}  // namespace

Probe::Probe(Backend& backend, Precision precision, int64_t width, Body body,
             const std::filesystem::path& cache_dir)
    : width_(width) {
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  for (const ValueId value : body(builder, builder.input("x", DType::kF32, {rows, width}))) {
    builder.output(std::to_string(outputs_++), value);
  }
  const auto executable = backend.load(compile(builder.finish(), {.targets = backend.targets()}),
                                       {.precision = precision, .cache_dir = cache_dir});
  state_ = executable->new_state();
  runner_ = executable->new_runner();
}

Probe Probe::of_attention(Backend& backend) {
  constexpr int64_t kWidth = 2 * kProbeHead;
  return {backend, Precision::kHigh, kWidth, [](GraphBuilder& b, ValueId x) {
            const ValueId heads = b.reshape(b.linear(probe_norm(b, x), probe_layer(kWidth, kWidth)),
                                            {b.extent(x, 0), 2, kProbeHead});
            const ValueId mixed =
                b.attention(heads, heads, heads, {.rule = {.causal = true}, .cache = 0});
            return std::vector{b.add(x, b.unary(UnaryFn::kSilu, b.reshape(mixed, b.shape(x))))};
          }};
}

Probe Probe::of_greedy_choice(Backend& backend) {
  constexpr int64_t kVocabulary = 20011;  // Enough to take the widest work-group.
  return {backend, Precision::kHigh, kVocabulary, [](GraphBuilder& b, ValueId x) {
            const auto [logit, token] = b.top_k(x, -1, 1);
            return std::vector{logit, b.cast(token, DType::kF32)};
          }};
}

Probe Probe::of_products(Backend& backend, Precision precision) {
  constexpr int64_t kDepth = 131 * kProbeBlock;  // More units than a work-group takes at once.
  constexpr int64_t kColumns = 35;
  return {backend, precision, kDepth, [](GraphBuilder& b, ValueId x) {
            const ValueId normed = probe_norm(b, x);
            const ValueId gate = b.linear(normed, probe_layer(kColumns, kDepth, 4, 1));
            const ValueId gated = b.mul(b.unary(UnaryFn::kSilu, gate),
                                        b.linear(normed, probe_layer(kColumns, kDepth, 4, 2)));
            return std::vector{gated, b.linear(x, probe_layer(kColumns, kDepth, 8, 3)),
                               b.linear(x, probe_layer(kColumns, kDepth, 16, 4))};
          }};
}

Probe Probe::for_timing(Backend& backend, const std::filesystem::path& folder) {
  constexpr int64_t kWidth = 3072;
  constexpr int kPairs = 3;
  Matrix matrix = *probe_layer(kWidth, kWidth).weight;
  if (!folder.empty()) {
    make_folders(folder);
    AtomicFile file(folder / "levels");
    file.append(matrix.data.span());
    file.commit();
    matrix.data = Bytes(MappedFile::open(folder / "levels"));
  }
  const Projection layer{std::make_shared<Matrix>(std::move(matrix))};
  const auto body = [&](GraphBuilder& b, ValueId x) {
    for (int i = 0; i < kPairs; ++i) x = b.linear(b.linear(probe_norm(b, x), layer), layer);
    // Little is read back, so that the kernels are what is timed.
    return std::vector{b.slice(x, 1, 0, 1)};
  };
  return {backend, Precision::kLow, kWidth, body, folder};
}

void Probe::run(int64_t rows, bool other_inputs) {
  if (std::ssize(input_) <= rows * width_) input_ = probe_values((rows + 1) * width_);
  const void* data = &input_[other_inputs ? width_ : 0];
  const Segment segment{state_.get(), rows};
  runner_->run({{&rows, 1}, {&data, 1}, {&segment, 1}});
}

std::vector<std::vector<float>> Probe::outputs() const {
  std::vector<std::vector<float>> all(outputs_);
  for (int i = 0; i < outputs_; ++i) {
    const std::span<const float> values = runner_->floats(i);
    all[i].assign(values.begin(), values.end());
  }
  return all;
}

}  // namespace minnow::gpu
