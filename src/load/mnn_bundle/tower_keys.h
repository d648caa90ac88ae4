#pragma once

#include <cstdint>

#include "load/mnn_bundle/bundle.h"
#include "vision/vision_encoder.h"

namespace minnow::load {

/// What a bundle's keys and its vision graph say of each other. No weight is read. It throws, with
/// the reason, unless the tower can feed a decoder whose rows have `width` elements.
[[nodiscard]] vision::TowerSpec read_tower_spec(const Bundle& bundle, int64_t width);

}  // namespace minnow::load
