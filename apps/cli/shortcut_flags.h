#pragma once

#include "cli/options.h"
#include "engine/shortcuts.h"

namespace minnow::cli {

/// `--lora` and `--fast`, which `image` and `serve` share.
void declare_adapters(Options& options, engine::Shortcuts& shortcuts);

/// `--sigmas` and `--step-cache`.
void declare_step_shortcuts(Options& options, engine::Shortcuts& shortcuts);

}  // namespace minnow::cli
