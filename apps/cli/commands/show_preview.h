#pragma once

#include "cli/command.h"
#include "engine/store/preview.h"

namespace minnow::cli {

/// What `show` prints of a model that has not been downloaded.
void show_preview(const engine::Preview& preview, const SharedFlags& shared, Console& console);

}  // namespace minnow::cli
