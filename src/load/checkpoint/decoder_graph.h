#pragma once

#include <cstdint>

#include "graph/graph.h"
#include "load/checkpoint/decoder_spec.h"
#include "load/checkpoint/tensor_source.h"

// A language model as graphs whose matrices are those of its source. A missing or misshapen tensor
// throws here.

namespace minnow::load {

enum class Host : uint8_t {
  kMinnow,  // The form that llm/decoder.h states.
  kMnn,     // With MNN's names; it also takes a mask, and the first row to keep.
};

[[nodiscard]] Graph build_decoder(const DecoderSpec& spec, const TensorSource& tensors, Host host);

/// The multi-token-prediction head, whose last matrix is `output`. For Minnow it has the form that
/// llm/draft/head_graph.h states. For MNN it goes from `input_embed` and `hidden_states`, each
/// [rows, 1, width], and `position_ids`, to `logits`.
[[nodiscard]] Graph build_head(const DecoderSpec& spec, const TensorSource& tensors,
                               const Projection& output, Host host);

/// The layers alone, as an image model's text encoder: from `input_ids` i32 [1, rows], `cos` and
/// `sin` [rows, head size] and `attn_bias` [1, 1, rows, rows] to `hidden`, before the final norm.
[[nodiscard]] Graph build_text_encoder(const DecoderSpec& spec, const TensorSource& tensors);

}  // namespace minnow::load
