#pragma once

#include <memory>

#include "llm/draft/guesser.h"

namespace minnow::llm {

/// Prompt lookup: finds where the latest tokens occurred before, and guesses that what followed
/// them will follow again. The longer the match, the more confident it is. Its work for each token
/// does not grow with the conversation.
[[nodiscard]] std::unique_ptr<Guesser> make_lookup_guesser();

}  // namespace minnow::llm
