#pragma once

#include <memory>

#include "llm/draft/draft_source.h"
#include "llm/model.h"

namespace minnow::llm {

/// Guesses what `small` would say, greedily. Throws kInvalidArgument unless ids mean the same to
/// both models; they may differ in control tokens and in a few added at the end.
[[nodiscard]] std::unique_ptr<DraftSource> make_model_draft_source(
    const Model& model, std::shared_ptr<const Model> small);

}  // namespace minnow::llm
