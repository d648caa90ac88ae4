#include "backends/gpu/device_trials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/steps/step.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "graph/builder.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kProbeBlock = 32;
constexpr int64_t kProbeHead = 64;

// Spread over [-1, 1].
std::vector<float> probe_values(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(hash_number(i) % 2001) / 1000 - 1;
  return values;
}

Projection probe_layer(int64_t width) {
  std::vector<uint64_t> levels(width * width / 16);
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = hash_number(i);
  std::vector<float> scales = probe_values(width * width / kProbeBlock);
  for (float& scale : scales) scale /= 4 * std::sqrt(static_cast<float>(width));
  return {std::make_shared<Matrix>(
      Matrix{"probe",
             width,
             width,
             Storage::kQuantised,
             Bytes(std::move(levels)),
             {.bits = 4, .block = kProbeBlock, .zero = 8, .scales = Bytes(std::move(scales))}})};
}

// A graph from [rows, width] to one output, loaded.
class Probe {
 public:
  template <typename Body>
  Probe(Backend& backend, int64_t width, const Body& body) : width_(width) {
    GraphBuilder builder;
    const Dim rows = builder.symbol("rows");
    builder.output("y", body(builder, builder.input("x", DType::kF32, {rows, width})));
    const auto executable = backend.load(compile(builder.finish(), {.targets = backend.targets()}),
                                         {.precision = Precision::kHigh});
    state_ = executable->new_state();
    runner_ = executable->new_runner();
  }

  std::span<const float> run(int64_t rows) {
    const std::vector<float> input = probe_values(rows * width_);
    const void* data = input.data();
    const Segment segment{state_.get(), rows};
    runner_->run({{&rows, 1}, {&data, 1}, {&segment, 1}});
    return runner_->floats(0);
  }

 private:
  int64_t width_;
  std::unique_ptr<State> state_;
  std::unique_ptr<Runner> runner_;
};

ValueId transformer_layer(GraphBuilder& builder, ValueId x) {
  const ValueId normed = builder.norm(x, {.rms = true, .epsilon = 1e-5F});
  const ValueId heads = builder.reshape(builder.linear(normed, probe_layer(2 * kProbeHead)),
                                        {builder.extent(x, 0), 2, kProbeHead});
  const ValueId mixed =
      builder.attention(heads, heads, heads, {.rule = {.causal = true}, .cache = 0});
  return builder.add(x, builder.unary(UnaryFn::kSilu, builder.reshape(mixed, builder.shape(x))));
}

}  // namespace

void tune_gemv(Backend& backend, Device& device) {
  constexpr int64_t kWidth = 2048;
  constexpr int kLayers = 8;
  constexpr int kTries = 4;  // The first compiles the kernel.
  Probe probe(backend, kWidth, [layer = probe_layer(kWidth)](GraphBuilder& builder, ValueId x) {
    for (int i = 0; i < kLayers; ++i) x = builder.linear(x, layer);
    return x;
  });
  std::pair best(std::numeric_limits<double>::infinity(), device.gemv_threads);
  for (const int threads : kGemvThreadCounts) {
    if (threads > device.info().max_threads) break;
    device.gemv_threads = threads;
    try {
      for (int i = 0; i < kTries; ++i) {
        const Stopwatch stopwatch;
        probe.run(1);
        best = std::min(best, {stopwatch.seconds(), threads});
      }
      // Eight rows need most registers, so a device may refuse only those.
      probe.run(8);
    } catch (const Error&) {
      if (threads == kGemvThreadCounts[0]) throw;
      best.second = std::min(best.second, threads / 2);
      break;
    }
  }
  device.gemv_threads = best.second;
}

void self_test(Backend& backend) {
  constexpr float kTolerance = 0.01F;
  Probe probe(backend, 2 * kProbeHead, transformer_layer);
  Probe reference(*make_cpu_backend({.threads = 1}), 2 * kProbeHead, transformer_layer);
  // A prompt, and then a token.
  for (const int64_t rows : {kMostDecodingRows + 1, int64_t{1}}) {
    const auto close = [](float a, float b) { return std::abs(a - b) <= kTolerance; };
    if (!std::ranges::equal(probe.run(rows), reference.run(rows), close)) {
      throw Error(ErrorCode::kUnsupported,
                  "{} failed its self-test: its results differ from the CPU's; update its driver",
                  backend.device());
    }
  }
}

}  // namespace minnow::gpu
