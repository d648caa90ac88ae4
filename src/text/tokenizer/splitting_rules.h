#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

// MNN's files and GGUF files leave out how text is normalised and split. A model's family supplies
// that. It is known from a name, or from the model's type and its added tokens.

namespace minnow::text {

struct ByteLevelFamily {
  bool nfc = false;
  bool whole_words = false;
  std::vector<PreTokenizerStep> pre_tokenizer;
};

/// GPT-2's rules if nothing points to another family.
[[nodiscard]] ByteLevelFamily byte_level_family(const Description& description,
                                                const TokenizerHints& hints);

/// By the name that llama.cpp gives a pre-tokenizer; empty if it is unknown.
[[nodiscard]] std::optional<ByteLevelFamily> named_byte_level_family(std::string_view name);

/// Sets the normaliser and the pre-tokenizer of a SentencePiece vocabulary.
void apply_sentencepiece_family(Description& description, const TokenizerHints& hints);

/// Approximates SentencePiece's default character map: NFKC, and spaces for the invisible.
void add_nmt_normalizer(std::vector<NormalizerStep>& steps);

}  // namespace minnow::text
