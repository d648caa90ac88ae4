#pragma once

#include <string_view>

#include "load/checkpoint/config.h"
#include "load/checkpoint/decoder_spec.h"

namespace minnow::load {

struct Family {
  std::string_view model_type;
  /// From the decoder's part of config.json. Throws, naming the key, for what it cannot honour.
  DecoderSpec (*describe)(const Config& config);
  bool may_have_tower = false;  // Of the kind that build_tower() makes.
};

/// Qwen3's layers are also those of an image model's text encoder.
[[nodiscard]] DecoderSpec describe_qwen3(const Config& config);

/// By `model_type`; throws kUnsupported, listing those that are known.
[[nodiscard]] const Family& find_family(const Config& config);

}  // namespace minnow::load
