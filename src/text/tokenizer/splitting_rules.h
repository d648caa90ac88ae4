#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

// MNN's files leave out how text is normalised and split. A model's family, known from its type and
// its added tokens, supplies that.

namespace minnow::text {

struct ByteLevelFamily {
  bool nfc = false;
  bool whole_words = false;
  std::vector<PreTokenizerStep> pre_tokenizer;
};

/// GPT-2's rules if nothing points to another family.
[[nodiscard]] ByteLevelFamily byte_level_family(const Description& description,
                                                const TokenizerHints& hints);

/// Sets the normaliser and the pre-tokenizer of a SentencePiece vocabulary.
void apply_sentencepiece_family(Description& description, const TokenizerHints& hints);

/// Approximates SentencePiece's default character map: NFKC, and spaces for the invisible.
void add_nmt_normalizer(std::vector<NormalizerStep>& steps);

}  // namespace minnow::text
