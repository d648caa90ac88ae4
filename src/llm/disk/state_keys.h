#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/content_id.h"
#include "llm/transcript.h"

namespace minnow::llm {

/// Half of a cryptographic hash of all that determines a state: the model, the scope and the rows.
using StateKey = std::array<uint8_t, 16>;

[[nodiscard]] StateKey finish_key(ContentHasher& hasher);

/// The key of each prefix of `transcript`, by its length from 0. Each is a hash of the one before
/// and of one row, so two transcripts have the same keys for just as long as they agree.
[[nodiscard]] std::vector<StateKey> prefix_keys(const StateKey& model, std::string_view scope,
                                                const Transcript& transcript);

}  // namespace minnow::llm
