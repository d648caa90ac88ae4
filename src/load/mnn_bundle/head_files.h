#pragma once

#include <filesystem>
#include <optional>

#include "llm/model.h"
#include "load/mnn_bundle/bundle.h"

namespace minnow::load {

/// The graph that `mtp_model` names, which may not exist; or else an `mtp*.mnn` beside the bundle.
[[nodiscard]] std::optional<std::filesystem::path> find_head(const Bundle& bundle);

/// Reads that graph and the list of tokens beside it. Throws, with the reason, if they are damaged
/// or are not a head for `trunk`.
[[nodiscard]] std::optional<llm::HeadGraph> open_head(const Bundle& bundle, const llm::Model& trunk,
                                                      llm::HeadCheck check);

}  // namespace minnow::load
