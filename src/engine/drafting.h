#pragma once

#include <memory>
#include <string>

#include "llm/draft_policy.h"
#include "llm/model.h"

namespace minnow::engine {

/// The drafter that the model's settings ask for, to give to a Scheduler or a PrefixCache; null
/// for none. Make one for each, since a drafter and its forks belong to one thread. `name` is what
/// the user called the model, and `offline` is for a small model that the settings name on a hub.
/// `auto` takes a known drafter only from the cache: call fetch_known_drafter() first.
///
/// An MTP head or a known drafter that does not fit is declined with a warning. A small model that
/// the settings name throws if it cannot be loaded, or has another vocabulary.
[[nodiscard]] std::unique_ptr<llm::DraftPolicy> make_drafter(
    const std::shared_ptr<const llm::Model>& model, const std::string& name = {},
    bool offline = false, const Monitor& monitor = {});

/// Loads the model `name` to run beside `model`: on its back end, and at its precision.
[[nodiscard]] std::shared_ptr<const llm::Model> load_small_model(const llm::Model& model,
                                                                 const std::string& name,
                                                                 bool offline,
                                                                 const Monitor& monitor);

}  // namespace minnow::engine
