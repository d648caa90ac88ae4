#pragma once

#include <cstdint>
#include <string_view>

#include "convert/config.h"

namespace minnow::convert {

/// How a family of decoders differs from Llama. Biases are not listed: a matrix has one if the
/// checkpoint does.
struct Family {
  std::string_view model_type;
  int64_t default_head_size = 0;  // 0 is the width over the count of heads.
  double default_rotary_share = 1;
  bool head_norms = false;       // Each head of the queries and keys has an RMS norm.
  bool gains_from_one = false;   // Norms store their gains less 1.
  bool gated_attention = false;  // `q_proj` also gives a gate for each head's output.
  bool delta_layers = false;     // Some layers are Gated DeltaNet.
  bool three_axis_rope = false;  // Positions have time, row and column.
};

/// By `model_type`; throws kUnsupported, listing those that are known.
[[nodiscard]] const Family& find_family(const Config& config);

}  // namespace minnow::convert
