#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/named_templates.h"
#include "text/tokenizer/tokenizer.h"

// What a checkpoint says of its tokenizer outside tokenizer.json, read as transformers reads it. A
// malformed file throws kBadModel, naming it.

namespace minnow::load {

struct TokenizerConfig {
  /// Such as `bos_token` and `image_token`, which are also variables of the templates.
  std::vector<std::pair<std::string, std::string>> named_tokens;
  text::ExtraTokens extra;

  /// Empty if there is none.
  [[nodiscard]] std::string token_named(std::string_view name) const;
};

/// From tokenizer_config.json, special_tokens_map.json and added_tokens.json. `vocabulary` is the
/// number of the model's embeddings.
[[nodiscard]] TokenizerConfig read_tokenizer_config(const std::filesystem::path& folder,
                                                    int64_t vocabulary);

/// From the .jinja files, tokenizer_config.json or chat_template.json. Empty if there are none.
[[nodiscard]] text::NamedTemplates read_templates(const std::filesystem::path& folder);

}  // namespace minnow::load
