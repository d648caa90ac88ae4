#pragma once

#include <cstdint>
#include <span>

#include "convert/checkpoint.h"
#include "graph/graph.h"

// A checkpoint's language model as graphs whose matrices are views of its files. A missing or
// misshapen tensor, or a setting that cannot be honoured, throws here.

namespace minnow::convert {

inline constexpr const char* kMaskInput = "attention_mask";
inline constexpr const char* kFirstKeptInput = "logits_index";
inline constexpr const char* kHeadEmbeddingsInput = "input_embed";

enum class Host : uint8_t {
  kMinnow,  // The form that llm/decoder.h states.
  kMnn,     // Also takes `attention_mask`, and `logits_index`, the first row to keep.
};

[[nodiscard]] Graph build_decoder(const Checkpoint& checkpoint, Host host);

/// The multi-token-prediction head, from `input_embed` and `hidden_states`, each [rows, 1, width],
/// and `position_ids`, to `logits` over `tokens`.
[[nodiscard]] Graph build_head(const Checkpoint& checkpoint, std::span<const text::TokenId> tokens,
                               Host host);

/// The layers alone, as an image model's text encoder: from `input_ids` i32 [1, rows], `cos` and
/// `sin` [rows, head size] and `attn_bias` [1, 1, rows, rows] to `hidden`, before the final norm.
[[nodiscard]] Graph build_text_encoder(const Checkpoint& checkpoint);

}  // namespace minnow::convert
