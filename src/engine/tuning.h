#pragma once

#include "engine/models.h"
#include "tune/profile.h"

namespace minnow::engine {

/// Measures the model on this device for up to about a minute, and saves the profile that
/// open_model() then applies. A back end, thread count or chunk size in the request's flags is the
/// only one tried.
[[nodiscard]] tune::Profile tune_model(ModelRequest request, const Monitor& monitor = {});

}  // namespace minnow::engine
