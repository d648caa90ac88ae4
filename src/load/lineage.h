#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// MNN's exporter leaves facts about a model out of its bundle. These functions recover them from
// the marks of its family. No name that a publisher chose counts as one.

namespace minnow::load {

/// Whether the model's tokenizer has a token of that text.
using HasToken = std::function<bool(std::string_view)>;

struct Traits {
  std::string model_type;           // Hugging Face's name; older exporters record none.
  std::optional<double> rope_base;  // Unless the stored frequencies are scaled.
  int64_t width = 0;
  int64_t vocabulary = 0;
  bool ties_embeddings = false;
  /// Asked only when the other marks agree, since it may wait for the tokenizer to load.
  HasToken has_token;
};

/// Whether the model has Llama's architecture, or does not say.
[[nodiscard]] bool may_be_llama(const Traits& traits);

/// Whether it is a Llama 3 of any minor version, whose stored frequencies are not scaled.
[[nodiscard]] bool is_unscaled_llama3(const Traits& traits);

/// The factor of the RoPE scaling that an export of this model has lost; 0 if it has lost none.
[[nodiscard]] double lost_llama3_factor(const Traits& traits);

/// The most tokens that the model's family was trained on, if the family is known.
[[nodiscard]] std::optional<int64_t> family_trained_length(const Traits& traits);

}  // namespace minnow::load
