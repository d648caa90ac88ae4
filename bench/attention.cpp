// Times attention alone, at the shapes of real models.
//
//     minnow-attention [THREADS [FILTER]]
//
// FILTER picks the cases whose names contain it. $MINNOW_ISA picks the kernels.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "backends/cpu/sequence/tiled_attention.h"
#include "base/checked.h"
#include "base/memory.h"
#include "base/stopwatch.h"

namespace minnow {
namespace {

using kernels::PageFormat;

struct Case {
  std::string_view name;
  int64_t heads;
  int64_t key_heads;
  int64_t size;
  int64_t rows;
  int64_t keys;
  PageFormat format = PageFormat::kF16;
  bool causal = true;
  bool may_round = false;
};

constexpr Case kCases[] = {
    {"llama prefill", 24, 8, 128, 256, 2048},
    {"llama prefill int8", 24, 8, 128, 256, 2048, PageFormat::kI8},
    {"qwen prefill", 8, 2, 256, 256, 2048},
    {"vision", 16, 16, 64, 676, 676, PageFormat::kF32, false},
    {"diffusion", 2, 2, 128, 1024, 4096, PageFormat::kF32, false},
    {"vision 16-bit", 16, 16, 64, 676, 676, PageFormat::kF32, false, true},
    {"diffusion 16-bit", 2, 2, 128, 1024, 4096, PageFormat::kF32, false, true},
    {"llama decode", 24, 8, 128, 1, 4096},
    {"llama decode int8", 24, 8, 128, 1, 4096, PageFormat::kI8},
    {"llama decode fp32", 24, 8, 128, 1, 4096, PageFormat::kF32},
    {"smol decode", 32, 32, 64, 1, 4096},
    {"smol verify 2", 32, 32, 64, 2, 4096},
    {"smol verify 3", 32, 32, 64, 3, 4096},
    {"smol verify 4", 32, 32, 64, 4, 4096},
    {"smol verify 5", 32, 32, 64, 5, 4096},
    {"mistral decode", 32, 8, 128, 1, 4096},
    {"qwen decode", 8, 2, 256, 1, 4096},
    {"qwen verify 4", 8, 2, 256, 4, 4096},
};

// Passes of few rows cycle through this much cache, so that it comes from memory.
constexpr int64_t kStreamedBytes = 192 << 20;
constexpr double kSecondsEach = 0.2;

std::vector<float> noise(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7919 % 2003) / 1001 - 1;
  return values;
}

void measure(const Case& shape, ThreadPool& pool, const AlignedBuffer& memory) {
  const op::Attention attention{.scale = 1 / std::sqrt(static_cast<float>(shape.size))};
  const kernels::HeadLayout layout(shape.format, shape.size, shape.size);
  const cpu::TiledAttention tiled(attention, layout, shape.heads, shape.key_heads, default_isa(),
                                  shape.may_round);
  const AlignedBuffer scratch(tiled.scratch_bytes(pool.size()));

  const int64_t layer_bytes = shape.key_heads * layout.bytes;
  std::vector<std::byte*> pages(ceil_div(shape.keys, kernels::kPagePositions));
  const int64_t layers = shape.rows > 8 ? 1 : kStreamedBytes / (layer_bytes * std::ssize(pages));
  for (size_t page = 0; page < pages.size(); ++page) {
    pages[page] = memory.data() + page * layers * layer_bytes;
  }
  const auto heads_of = [&](int64_t layer) {
    return cpu::PagedHeads{pages.data(), layer * layer_bytes, 0, shape.key_heads};
  };
  const std::vector<float> keys = noise(shape.keys * shape.key_heads * shape.size);
  for (int64_t layer = 0; layer < layers; ++layer) {
    tiled.store(heads_of(layer), keys.data(), keys.data(), shape.keys, 0, pool);
  }

  const std::vector<float> queries = noise(shape.rows * shape.heads * shape.size);
  std::vector<float> out(queries.size());
  cpu::AttentionJob job{.queries = queries.data(),
                        .out = out.data(),
                        .rows = shape.rows,
                        .first_position = shape.keys - shape.rows,
                        .keys = shape.keys,
                        .causal_rows = shape.causal ? shape.rows : 0};
  job.heads = heads_of(0);
  if (tiled.bytes_in_spans(job) > 0) {
    tiled.store_spans(job, keys.data(), keys.data(), pool, scratch.data(), memory.data());
    job.spans = memory.data();
  }
  double best = INFINITY;
  for (const Stopwatch total; total.seconds() < kSecondsEach;) {
    const Stopwatch watch;
    for (int64_t layer = 0; layer < layers; ++layer) {
      job.heads = heads_of(layer);
      tiled.attend(job, pool, scratch.data());
    }
    best = std::min(best, watch.seconds() / layers);
  }
  const double mean_keys = shape.keys - (shape.causal ? (shape.rows - 1) / 2.0 : 0);
  fmt::print("{:20} {:9.3f} ms {:7.1f} GFLOPS {:6.1f} GB/s\n", shape.name, best * 1e3,
             4 * mean_keys * queries.size() / best / 1e9, layer_bytes * pages.size() / best / 1e9);
}

}  // namespace
}  // namespace minnow

int main(int argc, char** argv) try {
  minnow::ThreadPool pool(argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10))
                                   : minnow::default_thread_count());
  const minnow::AlignedBuffer memory(minnow::kStreamedBytes);
  minnow::prefer_huge_pages(memory.data(), minnow::kStreamedBytes);  // As a large state does.
  for (const minnow::Case& shape : minnow::kCases) {
    if (argc > 2 && shape.name.find(argv[2]) == std::string_view::npos) continue;
    minnow::measure(shape, pool, memory);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "minnow-attention: {}\n", error.what());
  return 1;
}
