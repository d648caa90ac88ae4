#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "load/checkpoint/decoder_spec.h"
#include "load/gguf/gguf_model.h"

// llama.cpp's architectures, as the decoders of Minnow's families. Much that a config.json states
// is left to llama.cpp's code, and so is stated here.

namespace minnow::load {

struct GgufDecoder {
  DecoderSpec spec;
  std::string_view model_type;  // Hugging Face's name.
  std::optional<int64_t> trained_length;
  bool has_head = false;  // For multi-token prediction: it is the layer after the last.
};

/// Throws kUnsupported for an unknown architecture, listing those that are known, and for a setting
/// that cannot be honoured.
[[nodiscard]] GgufDecoder describe_decoder(const GgufModel& model);

}  // namespace minnow::load
