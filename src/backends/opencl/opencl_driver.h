#pragma once

#include "backends/gpu/driver.h"

namespace minnow::gpu {

/// The system's OpenCL library is loaded by the first call of an entry point.
[[nodiscard]] Api opencl_api();

}  // namespace minnow::gpu
