// Measures the two ceilings of inference: how fast memory is read, and how fast the cores multiply.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "base/json.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "kernels/table.h"
#include "machine_loops.h"
#include "options.h"

namespace minnow::bench {
namespace {

constexpr std::array kLoops{
#if defined(__x86_64__)
    &kLoopsAvx512Vnni, &kLoopsAvx512, &kLoopsAvxVnni, &kLoopsAvx2,
#endif
    &kLoopsPortable};

// The median of several runs, in units of 1e9 a second. Each tile returns its amount of work.
double measure(ThreadPool& pool, int64_t tiles, FunctionRef<int64_t(int64_t)> work) {
  std::array<double, 7> rates{};
  for (double& rate : rates) {
    std::atomic<int64_t> total{0};
    const Stopwatch watch;
    pool.run(tiles, [&](int64_t tile, int /*thread*/) { total += work(tile); });
    rate = static_cast<double>(total) / watch.seconds() / 1e9;
  }
  std::ranges::sort(rates);
  return rates[rates.size() / 2];
}

double measure_bandwidth(ThreadPool& pool, const MachineLoops& loops) {
  constexpr int64_t kTileBytes = 4 << 20;
  // Far more than any cache holds.
  const int64_t tiles = std::min<int64_t>(1 << 30, available_memory() / 2) / kTileBytes + 1;
  const AlignedBuffer memory(tiles * kTileBytes);
  prefer_huge_pages(memory.data(), tiles * kTileBytes);
  pool.run(tiles, [&](int64_t tile, int /*thread*/) {
    std::memset(memory.data() + tile * kTileBytes, 1, kTileBytes);
  });
  double best = 0;
  for (const auto read : loops.reads) {
    const auto work = [&](int64_t tile) {
      return read(memory.data() + tile * kTileBytes, kTileBytes);
    };
    best = std::max(best, measure(pool, tiles, work));
  }
  return best;
}

void report(Options& options) {
  constexpr int64_t kRounds = 200'000;
  ThreadPool pool(options.count("--threads").value_or(default_thread_count()));
  const bool json = options.flag("--json");
  options.finish();
  const MachineLoops& loops = kernels::choose<MachineLoops>(kLoops, default_isa());
  const double bandwidth = measure_bandwidth(pool, loops);
  const int64_t tiles = 32 * pool.size();
  const double floats =
      measure(pool, tiles, [&](int64_t) { return loops.multiply_floats(kRounds); });
  const double bytes = measure(pool, tiles, [&](int64_t) { return loops.multiply_bytes(kRounds); });
  if (json) {
    const Json figures{{"cpu", cpu_name()},      {"isa", isa_name(loops.isa)},
                       {"threads", pool.size()}, {"bandwidth_gb_s", bandwidth},
                       {"fp32_gflops", floats},  {"int8_gops", bytes}};
    fmt::print("{}\n", figures.dump());
  } else {
    fmt::print(
        "{}, {}, {} threads\nmemory {:8.1f} GB/s\nfp32   {:8.1f} GFLOPS\nint8   {:8.1f} GOPS\n",
        cpu_name(), isa_name(loops.isa), pool.size(), bandwidth, floats, bytes);
  }
}

}  // namespace
}  // namespace minnow::bench

int main(int argc, char** argv) {
  return minnow::bench::run_main(argc, argv, "minnow-machine [--threads N] [--json]",
                                 minnow::bench::report);
}
