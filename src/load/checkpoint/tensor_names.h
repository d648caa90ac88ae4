#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "formats/safetensors/tensor_set.h"

// Trainers save a model from inside wrappers (PEFT, DDP, torch.compile), each of which adds to the
// tensors' names. These functions take that off again, so that the model is the same whatever the
// wrapper. They throw kBadModel if a part is there twice and neither copy has the usual name.

namespace minnow::load {

inline constexpr const char* kTowerPrefix = "model.visual.";
inline constexpr const char* kHeadPrefix = "mtp.";
inline constexpr const char* kHeadOutput = "mtp.lm_head";  // Made from the trunk's, not stored.
inline constexpr const char* kOutputPrefix = "lm_head.";

/// Takes out the wrappers of single layers, which may stand anywhere in a name.
void drop_layer_wrappers(safetensors::TensorSet& tensors);

struct NamedPart {
  std::string usual_prefix;
  std::vector<std::string> landmarks;  // Tensors by which it is found, in the order of trial.
  std::vector<std::string> members;    // What its tensors' names start with, after the prefix.
};

/// Puts the part's tensors, if it is there, under its usual prefix.
void unwrap_part(safetensors::TensorSet& tensors, const NamedPart& part);

/// Puts the trunk, the MTP head and the output matrix under their prefixes.
void unwrap_language_model(safetensors::TensorSet& tensors, const std::string& trunk_prefix);

/// For a network of one part, of which `landmark` is a tensor's usual name.
void unwrap_network(safetensors::TensorSet& tensors, std::string_view landmark);

// Some families name or divide their tensors otherwise than Llama. These two undo that.

struct Respelling {
  std::string_view stored;  // A part of a name.
  std::string_view usual;
};

void respell_tensors(safetensors::TensorSet& tensors,
                     std::initializer_list<Respelling> respellings);

struct TensorPiece {
  std::string ending;
  int64_t rows = 0;
};

/// Replaces each tensor whose name has that `ending` by matrices that are views of its consecutive
/// rows, and have their own endings instead. Throws kBadModel if one is not of that `shape`.
void split_tensors(safetensors::TensorSet& tensors, std::string_view ending,
                   const std::vector<int64_t>& shape, const std::vector<TensorPiece>& pieces);

}  // namespace minnow::load
