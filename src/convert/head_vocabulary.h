#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace minnow::convert {

/// The tokens that a draft head may propose.
///
/// A `file` that is a JSON list gives them, in order. Any other is a text: its 32,768 commonest
/// tokens are taken. With no file it is the first 32,768, since merges are learnt commonest first.
/// In the last two cases the control and reasoning tokens are added.
[[nodiscard]] std::vector<text::TokenId> head_vocabulary(const std::filesystem::path& file,
                                                         std::string_view encoding,
                                                         const text::Tokenizer& tokenizer,
                                                         int64_t vocabulary);

}  // namespace minnow::convert
