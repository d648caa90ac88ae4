#pragma once

#include <cstdint>

#include "base/memory.h"

namespace minnow::cpu {

/// How many rows ahead to fetch when a task reads one head's part of each row. The processor does
/// not foresee strides that long.
constexpr int64_t kRowsAhead = 4;

inline void prefetch(const float* run, int64_t count) {
  constexpr int64_t kStep = kCacheLine / sizeof(float);
  for (int64_t at = 0; at < count; at += kStep) __builtin_prefetch(run + at);
}

}  // namespace minnow::cpu
