#pragma once

#include <string_view>

#include "formats/safetensors/tensor_set.h"
#include "load/checkpoint/config.h"
#include "load/checkpoint/decoder_spec.h"

namespace minnow::load {

struct TowerKind;

struct Family {
  std::string_view model_type;
  /// From the decoder's part of config.json. Throws, naming the key, for what it cannot honour.
  DecoderSpec (*describe)(const Config& config);
  /// A JSON object of what transformers assumes for keys that are left out of that part. It leaves
  /// out even sizes where they have these values and the part is nested in another.
  std::string_view defaults = "{}";
  bool ties_by_default = false;  // Where config.json does not say.
  /// Gives the tensors the names and the divisions that Llama's have; null if they have them.
  void (*name_tensors)(safetensors::TensorSet& tensors, const Config& config) = nullptr;
  const TowerKind* tower = nullptr;  // For a checkpoint that has a `vision_config`.
};

/// Qwen3's layers are also those of an image model's text encoder.
[[nodiscard]] DecoderSpec describe_qwen3(const Config& config);

/// By `model_type`; throws kUnsupported, listing those that are known.
[[nodiscard]] const Family& find_family(const Config& config);

}  // namespace minnow::load
