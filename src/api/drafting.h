#pragma once

#include <memory>
#include <optional>
#include <string>

#include "llm/drafter.h"
#include "llm/model.h"

namespace minnow::api {

/// What is unset comes from the model's settings, which hold `--draft` and `--draft-depth`.
struct DraftChoice {
  /// "auto", "off", "mtp", "lookup", or a small model, named as in ModelRequest.
  std::optional<std::string> draft;
  std::optional<int> depth;  // The most drafts in a pass; 0 leaves it to the drafter.
  bool offline = false;      // For a small model that is named on a hub.
};

/// The drafter to give to a Conversation or a PrefixCache; null for none. Make one for each, since
/// a drafter and its forks belong to one thread.
///
/// An MTP head that is missing or does not fit is declined with a warning. A small model that
/// cannot be loaded, or that has another vocabulary, throws.
[[nodiscard]] std::unique_ptr<llm::Drafter> make_drafter(
    const std::shared_ptr<const llm::Model>& model, const DraftChoice& choice = {},
    const Monitor& monitor = {});

}  // namespace minnow::api
