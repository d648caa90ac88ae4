#pragma once

#include <filesystem>
#include <optional>

#include "base/monitor.h"
#include "embed/encoder_parts.h"
#include "llm/settings.h"

// From a path to the parts of an embedding model or a reranker. A path is a bundle's or a
// checkpoint's folder, or its config.json.

namespace minnow::load {

/// What the JSON files of a checkpoint say that it is for; nothing for a chat model. The weights
/// need not be there yet.
[[nodiscard]] std::optional<embed::Task> checkpoint_task(const std::filesystem::path& folder);

/// The same for any model. A bundle that cannot be opened gives nothing.
[[nodiscard]] std::optional<embed::Task> encoder_task(const std::filesystem::path& path);

/// Throws unless the JSON files of a checkpoint describe a model that can do `task`.
void check_encoder_checkpoint(const std::filesystem::path& folder, embed::Task task);

/// Weights are mapped, not read. Qwen3-Reranker's files are those of a chat model, so any Qwen3
/// chat model is taken for one if `task` is kRerank. Any other model of another kind is refused.
[[nodiscard]] embed::EncoderParts read_encoder(const std::filesystem::path& path, embed::Task task,
                                               const llm::Settings& settings,
                                               const Monitor& monitor);

}  // namespace minnow::load
