#pragma once

#include "llm/sampling.h"
#include "load/mnn_bundle/bundle.h"

namespace minnow::load {

/// What a bundle's keys mean. Warns of those that its `sampler_type` leaves unused.
[[nodiscard]] llm::Sampling read_sampling_keys(const Bundle& bundle, const Monitor& monitor = {});

}  // namespace minnow::load
