#pragma once

#include <functional>

#include "backends/gpu/device.h"
#include "runtime/backend.h"

// What is done once for each device and version of its driver.

namespace minnow::gpu {

/// Seconds since any fixed moment.
using Clock = std::function<double()>;

/// Sets the device's variants: those that MINNOW_GPU_VARIANTS names, those that its cache
/// remembers, or those that win their trials. `device` is the back end's. Throws kUnsupported if
/// the plain kernels, or the named variants, disagree with the CPU.
void choose_variants(Backend& backend, Device& device, const Clock& clock);

}  // namespace minnow::gpu
