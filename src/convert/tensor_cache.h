#pragma once

#include <filesystem>
#include <memory>

#include "base/monitor.h"
#include "load/source.h"

namespace minnow::convert {

/// A language model's checkpoint, to run quantised. Its tensors are quantised on first use and kept
/// under minnow_home(), and again when its contents change. A second process waits for the first.
/// If an earlier version of Minnow converted these contents into a bundle, it is that bundle.
[[nodiscard]] std::shared_ptr<const load::Source> open_quantised(
    const std::filesystem::path& checkpoint, int threads, const Monitor& monitor);

}  // namespace minnow::convert
