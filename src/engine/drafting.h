#pragma once

#include <memory>

#include "llm/draft_policy.h"
#include "llm/model.h"

namespace minnow::engine {

/// The drafter that the model's settings ask for, to give to a Scheduler or a PrefixCache; null
/// for none. Make one for each, since a drafter and its forks belong to one thread. `offline` is
/// for a small model that is named on a hub.
///
/// An MTP head that is missing or does not fit is declined with a warning. A small model that
/// cannot be loaded, or that has another vocabulary, throws.
[[nodiscard]] std::unique_ptr<llm::DraftPolicy> make_drafter(
    const std::shared_ptr<const llm::Model>& model, bool offline = false,
    const Monitor& monitor = {});

}  // namespace minnow::engine
