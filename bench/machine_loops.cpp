#include "machine_loops.h"

#include "kernels/matmul_tiles.h"

namespace minnow::bench {
namespace {

using namespace kernels::simd;

// Enough independent sums to hide any multiplier's latency.
constexpr int kChains = 12;

// One sequential stream would show only about two thirds of what a core can draw. Loads that
// run too far ahead cost some too, so `kIdle` empty instructions follow each.
template <int kWays, int kIdle>
int64_t read(const std::byte* data, int64_t size) {
  // An odd number of lines keeps the streams in different sets of the cache.
  const int64_t length = ((size / kWays / kCacheLineBytes - 1) | 1) * kCacheLineBytes;
  Ints sum{};
  for (int64_t at = 0; at < length; at += kCacheLineBytes) {
    MINNOW_UNROLL
    for (int stream = 0; stream < kWays; ++stream) {
      prefetch(data, stream * length + at + kReadAheadBytes);
      sum ^= read_as<Ints>(data + stream * length + at);
      MINNOW_UNROLL
      for (int i = 0; i < kIdle; ++i) asm volatile("nop");
    }
  }
  in_register(sum);
  return kWays * length;
}

template <typename Vector, Vector (*kStep)(Vector, Vector, Vector)>
int64_t repeat(int64_t rounds) {
  Vector operand{};
  Vector sums[kChains] = {};
  for (int64_t round = 0; round < rounds; ++round) {
    MINNOW_UNROLL
    for (Vector& sum : sums) {
      operand = in_register(operand);
      sum = in_register(kStep(sum, operand, operand));
    }
  }
  return 2 * rounds * kChains * kLanes;
}

int64_t multiply_bytes(int64_t rounds) { return 4 * repeat<Ints, dot>(rounds); }

}  // namespace

const MachineLoops MINNOW_LOOPS{kMatmulIsa,
                                {read<8, 0>, read<8, 16>, read<4, 0>, read<4, 16>},
                                repeat<Floats, mul_add>,
                                multiply_bytes};

}  // namespace minnow::bench
