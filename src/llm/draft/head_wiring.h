#pragma once

#include <memory>

#include "llm/draft/head.h"

namespace minnow::llm {

/// Tries the head's two inputs both ways round on a short reply of its trunk, `model`, and swaps
/// them if that guesses clearly better. It takes from 4 to 24 decode steps.
void settle_wiring(const std::shared_ptr<const Model>& model, Head& head,
                   const CancelToken* cancel = nullptr);

}  // namespace minnow::llm
