#pragma once

#include <cstdint>
#include <filesystem>

#include "llm/decoder.h"
#include "llm/draft/head_graph.h"

namespace minnow::load {

/// Binds the inputs by where they flow to. `tokens` is how many logits a row must have; the caller
/// lists them. Throws, with the reason, if the file is not a head for this architecture.
[[nodiscard]] llm::HeadGraph import_head(const std::filesystem::path& file,
                                         const llm::Architecture& trunk, int64_t tokens);

}  // namespace minnow::load
