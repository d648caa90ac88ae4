#pragma once

#include <filesystem>
#include <memory>

#include "base/monitor.h"
#include "load/source.h"

// A quantised checkpoint that runs without its original weights. Its folder has the checkpoint's
// small files, a model.safetensors with no tensors, and the two files that first use made. So
// whatever reads only a checkpoint's description or its tokenizer takes it for one.

namespace minnow::convert {

[[nodiscard]] bool is_standalone(const std::filesystem::path& path);

/// Whether it is one, with files that open.
[[nodiscard]] bool is_sound_standalone(const std::filesystem::path& folder);

[[nodiscard]] std::shared_ptr<const load::Source> open_standalone(
    const std::filesystem::path& path);

/// Fills the new folder `out`, for its owner alone, quantising `checkpoint` first if need be. The
/// tensors take no more room, where the file system has hard links.
void write_standalone(const std::filesystem::path& checkpoint, const std::filesystem::path& out,
                      int threads, const Monitor& monitor);

}  // namespace minnow::convert
