#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "embed/encoder_parts.h"
#include "load/source.h"

namespace minnow::load {

/// Whether `path` is a GGUF file, by its name or by its first bytes, or a folder that has such
/// files and is neither a bundle nor a checkpoint.
[[nodiscard]] bool is_gguf(const std::filesystem::path& path);

/// The first file of the model at such a path. A folder of several models throws
/// kInvalidArgument, listing them.
[[nodiscard]] std::filesystem::path gguf_file_at(const std::filesystem::path& path);

/// Its weights run as they are stored. In its files(), the file stands for the folder too.
[[nodiscard]] std::shared_ptr<const Source> open_gguf(const std::filesystem::path& path,
                                                      const Monitor& monitor = {});

/// Throws unless the file's header describes a network that Minnow runs.
void check_gguf_architecture(const std::filesystem::path& path);

/// Empty for a chat model, and for a file that cannot be read.
[[nodiscard]] std::optional<embed::Task> gguf_task(const std::filesystem::path& path);

}  // namespace minnow::load
