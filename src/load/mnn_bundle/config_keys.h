#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/monitor.h"

// The keys of config.json and llm_config.json: their types, older spellings, and which are unused.

namespace minnow::load {

/// Leaves in the object `keys` only known keys, in their current spelling and with valid values,
/// and warns of each one that it drops. `source` names the file.
void vet_keys(Json& keys, std::string_view source, const Monitor& monitor);

/// Whether the key is known but has no bearing on Minnow.
[[nodiscard]] bool is_ignored_key(std::string_view key);

/// What to use instead of an ignored key that a user would expect to change a reply; else empty.
[[nodiscard]] std::string_view advice_on_key(std::string_view key);

/// Whether the key's value is the name of a file that Minnow may open.
[[nodiscard]] bool is_file_key(std::string_view key);

}  // namespace minnow::load
