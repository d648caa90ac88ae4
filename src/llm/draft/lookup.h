#pragma once

#include <memory>

#include "llm/draft/draft_source.h"

namespace minnow::llm {

/// Finds where the latest tokens occurred before, in the conversation or in an earlier reply of the
/// same scope, and guesses that what followed them will follow again. The longer the match, the
/// more confident it is. Its work for each token does not grow with the conversation.
[[nodiscard]] std::unique_ptr<DraftSource> make_lookup_draft_source();

}  // namespace minnow::llm
