#pragma once

#include "backends/gpu/driver.h"

namespace minnow::gpu {

/// The system's Vulkan library is loaded by the first call of an entry point.
[[nodiscard]] Api vulkan_api();

}  // namespace minnow::gpu
