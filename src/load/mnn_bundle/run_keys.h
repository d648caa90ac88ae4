#pragma once

#include "llm/settings.h"
#include "load/mnn_bundle/bundle.h"

namespace minnow::load {

/// What a bundle's keys ask of a run. It warns of those that cannot be honoured, and of
/// `thread_num`, which is always ignored.
[[nodiscard]] llm::StoredSettings read_run_keys(const Bundle& bundle, const Monitor& monitor = {});

}  // namespace minnow::load
