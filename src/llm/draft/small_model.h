#pragma once

#include <cstdint>
#include <memory>

#include "llm/draft/draft_source.h"
#include "llm/model.h"

namespace minnow::llm {

/// The most tokens that a small model holds of one conversation, apart from its guesses.
constexpr int64_t kMaxSmallModelRows = 1024;

/// Guesses what `small` would say. It reads nothing until it is asked to guess, and then only the
/// opening and the end of a long text. Throws kInvalidArgument unless ids mean the same to both
/// models; they may differ in control tokens and in a few added at the end.
[[nodiscard]] std::unique_ptr<DraftSource> make_model_draft_source(
    const Model& model, std::shared_ptr<const Model> small);

}  // namespace minnow::llm
