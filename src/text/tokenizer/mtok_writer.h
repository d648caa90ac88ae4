#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace minnow::text {

/// What a checkpoint keeps outside its tokenizer.json.
struct TokenizerExport {
  std::vector<TokenId> stop_ids;
  std::optional<std::vector<TokenId>> prefix_ids;  // By default, those of the post-processor.
  StoredChat chat;
  ExtraTokens extra;
};

/// Writes the tokenizer.json at `source` as a tokenizer.mtok that MNN 3.5 and later load, and from
/// which Tokenizer gives the source's ids. Throws kUnsupported if the format cannot hold it.
void write_mtok(const std::filesystem::path& source, const TokenizerExport& settings,
                const std::filesystem::path& destination);

}  // namespace minnow::text
