#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/json_fwd.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/tokenizer_config.h"
#include "text/tokenizer/mtok_writer.h"

// What a checkpoint says about chats, gathered from its several JSON files.

namespace minnow::load {

/// How generation_config.json asks for tokens to be chosen. If it does not say whether to sample,
/// the choice is greedy with a mild penalty.
struct GenerationDefaults {
  double repeat_penalty = 1;
  bool samples = false;  // If not, the rest do not apply.
  double temperature = 1;
  int64_t top_k = 0;  // 0 is off.
  double top_p = 1;
  std::optional<double> presence_penalty;
};

[[nodiscard]] GenerationDefaults read_generation_defaults(const std::filesystem::path& folder);

/// Returns `id`, which `key` of `config` gave, unless it is outside the vocabulary.
[[nodiscard]] int64_t checked_token(const Checkpoint& checkpoint, const Config& config,
                                    const char* key, int64_t id);

/// Every stop id that any of the files names, the chat template, its BOS and EOS, and the added
/// tokens that tokenizer.json lacks.
[[nodiscard]] text::TokenizerExport read_chat_settings(const Checkpoint& checkpoint,
                                                       const text::Tokenizer& tokenizer);

/// An object of the named tokens, other than BOS and EOS, that the Jinja in `templates` mentions.
[[nodiscard]] Json template_variables(const TokenizerConfig& settings, std::string_view templates);

}  // namespace minnow::load
