#pragma once

#include <filesystem>

#include "convert/convert.h"

namespace minnow::convert {

/// convert_checkpoint() for Qwen-Image 2.1: writes a graph for each part that the source has.
Report convert_image_model(const std::filesystem::path& source, const std::filesystem::path& out,
                           const Options& options);

}  // namespace minnow::convert
