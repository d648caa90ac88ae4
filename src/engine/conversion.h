#pragma once

#include <filesystem>

#include "convert/convert.h"
#include "engine/models.h"

namespace minnow::engine {

struct Conversion {
  convert::Report report;
  double seconds = 0;  // Without any download.
};

/// Finds or downloads a checkpoint, and writes it to the folder `out` as a bundle. The request's
/// threads and `monitor` take the place of those in `options`.
[[nodiscard]] Conversion convert_model(const ModelRequest& source, const std::filesystem::path& out,
                                       convert::Options options, const Monitor& monitor = {});

}  // namespace minnow::engine
