#pragma once

#include <cstdint>

#include "llm/bundle.h"
#include "vision/vision_encoder.h"

namespace minnow::llm {

/// What a bundle's keys and its vision graph say of each other. No weight is read. It throws, with
/// the reason, unless the tower can feed a decoder whose rows have `width` elements.
[[nodiscard]] vision::TowerSpec read_tower_spec(const Bundle& bundle, int64_t width);

}  // namespace minnow::llm
