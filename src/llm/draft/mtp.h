#pragma once

#include <filesystem>
#include <memory>

#include "llm/draft/draft_source.h"
#include "llm/model.h"

namespace minnow::llm {

/// Guesses with the multi-token-prediction head in `file`, to any depth. Throws, with the reason,
/// if it is not this model's head. One that passes that check and then never guesses right throws
/// from guess().
///
/// If the file leaves it unclear which input takes the hidden state, this runs the model for a few
/// tokens to find out.
[[nodiscard]] std::unique_ptr<DraftSource> make_head_draft_source(
    const std::shared_ptr<const Model>& model, const std::filesystem::path& file,
    const Monitor& monitor = {});

}  // namespace minnow::llm
