#pragma once

#include <array>

#include "backends/gpu/device.h"
#include "runtime/backend.h"

// What is done once for each device and version of its driver.

namespace minnow::gpu {

constexpr std::array kGemvThreadCounts{64, 128, 256};

/// Sets Device::gemv_threads to the fastest count. `device` is the back end's.
void tune_gemv(Backend& backend, Device& device);

/// Runs a small transformer layer there and on the CPU. Throws kUnsupported if they disagree.
void self_test(Backend& backend);

}  // namespace minnow::gpu
