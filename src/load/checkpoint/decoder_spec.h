#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "load/checkpoint/rotary.h"

// A decoder as plain data: all that its graph needs besides tensors. Each layer computes
//
//   x += mixer(norm(x));  x += mlp(norm(x));
//
// For example, a Llama is one LayerSpec with an AttentionSpec, repeated; in a Qwen3.5 three layers
// of every four have a DeltaSpec instead. Biases are not listed: a matrix has one if its source
// does.

namespace minnow::load {

/// An RMS norm.
struct NormSpec {
  float epsilon = 0;
  bool gains_from_one = false;  // The gains are stored less 1.
};

/// Causal attention, with the decoder's rotary embedding.
struct AttentionSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  bool head_norms = false;  // Each head of the queries and keys has a norm.
  bool gated = false;       // `q_proj` also gives a gate for each head's output.
};

/// Gated DeltaNet. The sizes are those of op::LinearAttention.
struct DeltaSpec {
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  int64_t taps = 0;
};

/// down(silu(gate(x)) * up(x)).
struct MlpSpec {
  int64_t inner = 0;
};

struct LayerSpec {
  std::variant<AttentionSpec, DeltaSpec> mixer;
  MlpSpec mlp;
  NormSpec norms;
};

struct DecoderSpec {
  std::string prefix;  // What the names of its tensors start with.
  int64_t width = 0;
  int64_t head_size = 0;  // What `rotary` was made for.
  Rotary rotary;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  LayerSpec
      head_layer;  // The one layer of a multi-token-prediction head, if there are tensors for it.

  [[nodiscard]] int position_axes() const { return rotary.axes.empty() ? 1 : 3; }
};

}  // namespace minnow::load
