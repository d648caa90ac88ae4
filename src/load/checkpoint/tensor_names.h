#pragma once

#include <string>
#include <string_view>

#include "formats/safetensors/tensor_set.h"

// Trainers save a model from inside wrappers (PEFT, DDP, torch.compile), each of which adds to the
// tensors' names. These functions take that off again, so that the bundle is the same whatever the
// wrapper. They throw kBadModel if a part is there twice and neither copy has the usual name.

namespace minnow::load {

inline constexpr const char* kTowerPrefix = "model.visual.";
inline constexpr const char* kHeadPrefix = "mtp.";
inline constexpr const char* kOutputPrefix = "lm_head.";

/// Puts a language model's parts under `trunk_prefix` and the three prefixes above.
void unwrap_language_model(safetensors::TensorSet& tensors, const std::string& trunk_prefix);

/// For a network of one part, of which `landmark` is a tensor's usual name.
void unwrap_network(safetensors::TensorSet& tensors, std::string_view landmark);

}  // namespace minnow::load
