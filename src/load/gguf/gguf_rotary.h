#pragma once

#include <cstdint>
#include <optional>

#include "load/checkpoint/rotary.h"
#include "load/gguf/gguf_model.h"

namespace minnow::load {

/// From the `rope` keys, and from the tensors that hold Llama 3's and LongRoPE's factors.
[[nodiscard]] Rotary read_gguf_rotary(const GgufModel& model, int64_t head_size,
                                      double usual_theta);

/// As trained_length(), from the section of a GGUF file's architecture.
[[nodiscard]] std::optional<int64_t> gguf_trained_length(const Config& network);

}  // namespace minnow::load
