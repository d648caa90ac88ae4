#pragma once

#include <memory>

#include "llm/draft/draft_source.h"
#include "llm/model.h"

namespace minnow::llm {

/// Guesses with the multi-token-prediction head that the model's read_head() gave, to any depth.
/// One that never guesses right throws from guess().
///
/// If the graph leaves it unclear which input takes the hidden state, this runs the model for a few
/// tokens to find out.
[[nodiscard]] std::unique_ptr<DraftSource> make_head_draft_source(
    const std::shared_ptr<const Model>& model, HeadGraph graph, const Monitor& monitor = {});

}  // namespace minnow::llm
