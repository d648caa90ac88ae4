#pragma once

#include <cstddef>
#include <cstdint>

#include "base/cpu_features.h"

namespace minnow::bench {

/// Loops that nothing but one resource holds back. Each returns the bytes that it read or the
/// operations that it did, a multiply-add being two.
struct MachineLoops {
  Isa isa;
  int64_t (*reads[4])(const std::byte* data, int64_t size);  // Which is faster depends on the CPU.
  int64_t (*multiply_floats)(int64_t rounds);
  int64_t (*multiply_bytes)(int64_t rounds);
};

extern const MachineLoops kLoopsPortable;
extern const MachineLoops kLoopsAvx2;
extern const MachineLoops kLoopsAvxVnni;
extern const MachineLoops kLoopsAvx512;
extern const MachineLoops kLoopsAvx512Vnni;

}  // namespace minnow::bench
