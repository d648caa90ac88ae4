#pragma once

#include <filesystem>

#include "convert/convert.h"

namespace minnow::convert {

/// Refuses a pipeline whose model_index.json names another model than Qwen-Image 2.1, or has noise
/// levels of its own.
void check_pipeline_class(const std::filesystem::path& folder);

/// Converts only the vision tower of `source`, into its conversion `bundle`. False if it has none.
bool add_vision_tower(const std::filesystem::path& source, const std::filesystem::path& bundle,
                      const Options& options);

/// convert_checkpoint() for Qwen-Image 2.1: writes a graph for each part that the source has.
Report convert_image_model(const std::filesystem::path& source, const std::filesystem::path& out,
                           const Options& options);

}  // namespace minnow::convert
