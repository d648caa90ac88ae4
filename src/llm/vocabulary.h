#pragma once

#include <cstdint>
#include <filesystem>

#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

/// Throws kBadModel, naming the tokenizer's `file`, if it has tokens that a model of `vocabulary`
/// embeddings lacks. Some models leave placeholders for pictures or sound there, and those pass.
void check_vocabulary(const text::Tokenizer& tokenizer, int64_t vocabulary,
                      const std::filesystem::path& file);

}  // namespace minnow::llm
