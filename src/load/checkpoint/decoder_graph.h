#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.h"
#include "load/checkpoint/decoder_spec.h"
#include "load/checkpoint/tensor_source.h"
#include "text/tokenizer/tokenizer.h"

// A language model as graphs whose matrices are those of its source. A missing or misshapen tensor
// throws here.

namespace minnow::load {

enum class Host : uint8_t {
  kMinnow,  // The form that llm/decoder.h states.
  kMnn,     // With MNN's names; it also takes a mask, and the first row to keep.
};

[[nodiscard]] Graph build_decoder(const DecoderSpec& spec, const TensorSource& tensors, Host host);

/// The multi-token-prediction head, from `input_embed` and `hidden_states`, each [rows, 1, width],
/// and `position_ids`, to `logits` over `tokens`.
[[nodiscard]] Graph build_head(const DecoderSpec& spec, const TensorSource& tensors,
                               std::span<const text::TokenId> tokens, Host host);

/// The layers alone, as an image model's text encoder: from `input_ids` i32 [1, rows], `cos` and
/// `sin` [rows, head size] and `attn_bias` [1, 1, rows, rows] to `hidden`, before the final norm.
[[nodiscard]] Graph build_text_encoder(const DecoderSpec& spec, const TensorSource& tensors);

}  // namespace minnow::load
