#pragma once

#include <memory>

#include "backends/gpu/executable.h"

namespace minnow::gpu {

[[nodiscard]] std::unique_ptr<Runner> make_runner(std::shared_ptr<const GpuExecutable> executable);

}  // namespace minnow::gpu
