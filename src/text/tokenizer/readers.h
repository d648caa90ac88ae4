#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

// The readers of tokenizer files. Their errors do not name the file; the caller adds that.

namespace minnow::text {

constexpr int64_t kMaxTokenizerBytes = 256 << 20;

/// MNN's files start with this number and one of the types below.
constexpr int kMnnTokenizerMagic = 430;
enum class MnnTokenizerType { kSentencePiece, kTiktoken, kWordPiece, kByteLevelBpe, kPipeline };

/// Reads the contents of a file in any of the formats.
[[nodiscard]] Description read_description(std::string_view contents, const TokenizerHints& hints);

/// tokenizer.txt and tokenizer.mtok, which share a header.
[[nodiscard]] Description read_mnn_tokenizer(std::string_view contents,
                                             const TokenizerHints& hints);

/// The binary part of a tokenizer.mtok.
[[nodiscard]] Description read_mtok_body(std::string_view body, const TokenizerHints& hints);

[[nodiscard]] Description read_tokenizer_json(std::string_view contents);

/// Replaces all but the vocabulary, merges and scores with what a Description::settings_json says.
void apply_settings_json(std::string_view settings, Description& description);

/// Adds to the description of a tokenizer.json, and to its `settings_json`.
void add_extra_tokens(const ExtraTokens& extra, Description& description);

}  // namespace minnow::text
