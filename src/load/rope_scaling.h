#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

// MNN's exporter, up to 3.6.1, drops Llama 3's RoPE scaling, leaving the plain frequencies
// theta^(-i/n).

namespace minnow::load {

/// theta^(-index / period), in single precision as transformers does it. It repeats every period.
[[nodiscard]] float plain_frequency(double theta, size_t index, size_t period);

/// Theta, if the decoder multiplies its positions by plain frequencies; the largest if it has
/// several.
[[nodiscard]] std::optional<double> plain_rope_base(const Graph& decoder);

/// Gives as many frequencies as it is asked for.
using FrequencyRule = FunctionRef<std::vector<float>(size_t)>;

/// Replaces the decoder's frequencies if they are the faulty ones, and says whether they were.
[[nodiscard]] bool exchange_frequencies(Graph& decoder, FrequencyRule faulty, FrequencyRule right);

/// Gives the decoder the frequencies that transformers computes for `rope_type` llama3. Throws
/// kInvalidArgument if its own are neither plain nor already scaled by this factor.
void apply_llama3_scaling(Graph& decoder, double factor);

}  // namespace minnow::load
