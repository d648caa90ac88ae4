#pragma once

#include "embed/encoder_parts.h"
#include "load/gguf/gguf_model.h"

namespace minnow::load {

/// A BERT or a decoder that pools, or Qwen3-Reranker. An embedding is scaled to unit length, since
/// the file does not say whether its model does that, and llama.cpp and Ollama both do.
[[nodiscard]] embed::EncoderParts read_gguf_encoder(const GgufModel& model, embed::Task task);

}  // namespace minnow::load
