#include "base/hash.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace minnow {
namespace {

// A bijection of `state` for any `word` and the reverse, so one changed word always shows.
uint64_t absorb(uint64_t state, uint64_t word) {
  return std::rotl((state ^ word) * 0x9E3779B97F4A7C15ULL, 31) + 0x632BE59BD9B4E019ULL;
}

uint64_t scatter(uint64_t state) {
  state = (state ^ (state >> 32)) * 0xD6E8FEB86659FD93ULL;
  state = (state ^ (state >> 32)) * 0xD6E8FEB86659FD93ULL;
  return state ^ (state >> 32);
}

}  // namespace

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  // Four independent lanes hide the multiplier's latency.
  std::array<uint64_t, 4> lanes{1, 2, 3, 4};
  for (size_t at = 0; at < bytes.size(); at += sizeof(lanes)) {
    std::array<uint64_t, 4> words{};
    if (bytes.size() - at >= sizeof(words)) {
      std::memcpy(words.data(), bytes.data() + at, sizeof(words));
    } else {
      std::memcpy(words.data(), bytes.data() + at, bytes.size() - at);
    }
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = absorb(lanes[i], words[i]);
  }
  uint64_t state = absorb(scatter(seed), bytes.size());
  for (const uint64_t lane : lanes) state = absorb(state, scatter(lane));
  return scatter(state);
}

}  // namespace minnow
