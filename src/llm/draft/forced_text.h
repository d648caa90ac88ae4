#pragma once

#include <memory>

#include "llm/draft/draft_source.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

/// Guesses the text that the reply's constraint dictates, such as a schema's next key, cut into
/// tokens as the tokenizer would cut it. It has no guess where there is a choice.
[[nodiscard]] std::unique_ptr<DraftSource> make_forced_text_source(text::Tokenizer tokenizer);

}  // namespace minnow::llm
