#pragma once

#include <memory>

#include "backends/cpu/executable.h"

namespace minnow::cpu {

[[nodiscard]] std::unique_ptr<Runner> make_runner(std::shared_ptr<const CpuExecutable> executable);

}  // namespace minnow::cpu
