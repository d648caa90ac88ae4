#pragma once

#include "load/checkpoint/tower_kind.h"

namespace minnow::load {

extern const TowerKind kSmolVlmTower;  // Idefics3's too.
extern const TowerKind kGemma3Tower;

}  // namespace minnow::load
