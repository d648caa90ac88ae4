#pragma once

#include <cstdint>

#include "graph/graph.h"

// MNN's exporter drops Llama 3's RoPE scaling, leaving the plain frequencies theta^(-i/n).

namespace minnow::llm {

/// The length that Llama 3 was trained at before its frequencies were scaled.
constexpr int64_t kLlama3OriginalContext = 8192;

/// Whether the decoder multiplies its positions by plain frequencies.
[[nodiscard]] bool has_plain_frequencies(const Graph& decoder);

/// Gives the decoder the frequencies that transformers computes for `rope_type` llama3. Throws
/// kInvalidArgument if its own are neither plain nor already scaled by this factor.
void apply_llama3_scaling(Graph& decoder, double factor);

}  // namespace minnow::llm
