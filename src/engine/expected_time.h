#pragma once

#include <string>
#include <string_view>

#include "engine/rendering.h"

namespace minnow::engine {

/// A sentence on how long the request's steps will take, and on what the few-step adapter would,
/// which the user gets by `fast_name`. It is empty if they take under half a minute. It uses the
/// device, so no render may be running. `resumed` may be null.
[[nodiscard]] std::string expected_time(const diffusion::Pipeline& pipeline,
                                        const RenderRequest& request, std::string_view fast_name,
                                        const CancelToken* cancel,
                                        const diffusion::ResumePoint* resumed = nullptr);

}  // namespace minnow::engine
