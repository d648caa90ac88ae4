#pragma once

#include <cstdint>
#include <optional>

#include "load/checkpoint/tower_kind.h"

namespace minnow::load {

/// What a Qwen checkpoint's files say of its pictures.
struct QwenPictures {
  vision::PixelScale pixels;
  std::optional<int64_t> min_pixels;
  std::optional<int64_t> max_pixels;
  int64_t marker = 0;  // The token that stands for a picture.
};

[[nodiscard]] QwenPictures read_qwen_pictures(const Checkpoint& checkpoint);

/// From the settings of an image processor.
[[nodiscard]] std::optional<int64_t> qwen_min_pixels(const Config& processor);

extern const TowerKind kQwen3_5Tower;
/// The same, but some of its blocks also give rows for the decoder's first layers.
extern const TowerKind kQwen3VlTower;

}  // namespace minnow::load
