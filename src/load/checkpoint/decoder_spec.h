#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar_ops.h"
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

/// Causal attention.
struct AttentionSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  bool head_norms = false;  // Each head of the queries and keys has a norm.
  bool gated = false;       // `q_proj` also gives a gate for each head's output.
  int64_t window = 0;       // The latest tokens that a token sees, itself included; 0 is all.
  float scale = 0;          // Of the scores; 0 is 1 / sqrt(head_size).
  float cap = 0;            // Of the scores, as in op::Attention.
  int rotary = 0;           // An index into DecoderSpec::rotaries.
};

/// Gated DeltaNet. The sizes are those of op::LinearAttention.
struct DeltaSpec {
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  int64_t taps = 0;
  /// In every tensor, value head h belongs to key head h % key_heads. Otherwise those of one key
  /// head are neighbours.
  bool heads_alternate = false;
  bool stores_rates = false;  // `A_log` holds -exp(A_log).
};

/// LFM2's gated convolution, as in op::ShortConv.
struct ShortConvSpec {
  int64_t taps = 0;
  bool biased = false;  // Of the convolution itself.
};

/// down(activation(gate(x)) * up(x)).
struct MlpSpec {
  int64_t inner = 0;
  UnaryFn activation = UnaryFn::kSilu;
};

/// A router's softmax picks the likeliest of many MLPs for each token, and weights their results.
struct ExpertsSpec {
  int64_t count = 0;
  int64_t chosen = 0;
  bool rescaled = false;  // The weights of those chosen are made to sum to 1.
  MlpSpec each;
};

struct LayerSpec {
  std::variant<AttentionSpec, DeltaSpec, ShortConvSpec> mixer;
  std::variant<MlpSpec, ExpertsSpec> mlp;
  NormSpec norms;
  bool post_norms = false;  // The results of the mixer and the MLP have norms too.
};

struct DecoderSpec {
  std::string prefix;  // What the names of its tensors start with.
  int64_t width = 0;
  int64_t head_size = 0;  // What the rotaries were made for.
  std::vector<Rotary> rotaries;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  /// The one layer of a multi-token-prediction head, if there are tensors for it.
  LayerSpec head_layer;
  float embedding_scale = 1;     // Of every row that enters, a picture's included.
  float logit_cap = 0;           // If positive, logits become cap * tanh(logit / cap).
  int64_t deepstack_layers = 0;  // As in llm/decoder.h.

  [[nodiscard]] int position_axes() const { return rotaries[0].axes.empty() ? 1 : 3; }
};

}  // namespace minnow::load
