#pragma once

#include <cstdint>
#include <span>

#include "diffusion/device.h"

namespace minnow::diffusion {

/// The multiply-adds of a program's layers and attention, at those sizes.
[[nodiscard]] double multiply_adds(const Program& program, std::span<const int64_t> symbols);

/// Roughly the seconds that a pass of the program will take. It times a small part of the largest
/// layer and of one attention on the device, which takes under a second on two cores.
[[nodiscard]] double expected_pass_seconds(const Program& program, std::span<const int64_t> symbols,
                                           const Device& device, const CancelToken* cancel);

}  // namespace minnow::diffusion
