#pragma once

#include <span>

namespace minnow {

[[nodiscard]] bool all_finite(std::span<const float> values);

}  // namespace minnow
