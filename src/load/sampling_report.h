#pragma once

#include "llm/settings.h"

namespace minnow::load {

/// Adds the values of `settings.sampling` to its report. One that is the default counts as such,
/// except the temperature if the files state it.
void report_sampling(llm::StoredSettings& settings, bool states_temperature);

}  // namespace minnow::load
