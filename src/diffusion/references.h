#pragma once

#include <cstdint>
#include <vector>

#include "diffusion/bundle.h"

namespace minnow::diffusion {

/// A reference image as the transformer takes it, within the rows of a prompt's states.
struct PlacedReference {
  int64_t row = 0;  // It comes before this row.
  Grid grid;
  std::vector<float> latents;  // [pixels, channels].
};

/// A prompt with references. The rows at the references' slots have been taken out of its states.
struct IllustratedPrompt {
  std::vector<float> states;  // [rows, text width].
  std::vector<PlacedReference> references;
};

}  // namespace minnow::diffusion
