#pragma once

#include <optional>

#include "graph/graph.h"

// MNN's exporter, up to 3.6.1, drops Llama 3's RoPE scaling, leaving the plain frequencies
// theta^(-i/n).

namespace minnow::load {

/// Theta, if the decoder multiplies its positions by plain frequencies; the largest if it has
/// several.
[[nodiscard]] std::optional<double> plain_rope_base(const Graph& decoder);

/// Gives the decoder the frequencies that transformers computes for `rope_type` llama3. Throws
/// kInvalidArgument if its own are neither plain nor already scaled by this factor.
void apply_llama3_scaling(Graph& decoder, double factor);

}  // namespace minnow::load
