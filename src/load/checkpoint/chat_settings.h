#pragma once

#include <cstdint>
#include <string_view>

#include "base/json_fwd.h"
#include "load/checkpoint/checkpoint.h"
#include "text/tokenizer/mtok_writer.h"

// What a checkpoint says about chats, gathered from its several JSON files.

namespace minnow::load {

/// Its generation_config.json; empty if it has none.
[[nodiscard]] Config generation_config(const Checkpoint& checkpoint);

/// Returns `id`, which `key` of `config` gave, unless it is outside the vocabulary.
[[nodiscard]] int64_t checked_token(const Checkpoint& checkpoint, const Config& config,
                                    const char* key, int64_t id);

/// Every stop id that any of the files names, the chat template, its BOS and EOS, and the added
/// tokens that tokenizer.json lacks.
[[nodiscard]] text::TokenizerExport read_chat_settings(const Checkpoint& checkpoint,
                                                       const text::Tokenizer& tokenizer);

/// An object of the named tokens, other than BOS and EOS, that the Jinja in `templates` mentions.
[[nodiscard]] Json template_variables(const Checkpoint& checkpoint, std::string_view templates);

}  // namespace minnow::load
