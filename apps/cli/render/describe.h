#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cli/console.h"
#include "engine/rendering.h"

namespace minnow::cli {

/// `minnow show`, for an image model.
void describe_pipeline(const diffusion::Pipeline& pipeline,
                       const std::map<std::string, int64_t>& file_sizes, bool json,
                       Console& console);

}  // namespace minnow::cli
