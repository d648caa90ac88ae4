#pragma once

#include <vector>

#include "text/tokenizer/description.h"

// What added tokens are for, as far as their names tell.

namespace minnow::text {

/// For tokenizer.txt, which lists added tokens without saying which are special: takes those that
/// look like tags.
void guess_special_tokens(Description& description);

/// Leaves `special` set on just the control tokens (see Tokenizer::is_control). Files disagree with
/// that both ways: DeepSeek's `<｜User｜>` is not flagged, and some flag `<think>`.
void settle_control_tokens(Description& description);

/// Sets `markup` (see Tokenizer::markup), once the control tokens are settled. Any other added
/// token is a word of the vocabulary, which a user may type.
void settle_markup_tokens(Description& description, const TokenizerHints& hints);

/// The stop ids followed by the other control tokens that end a reply, without repeats.
[[nodiscard]] std::vector<TokenId> complete_stop_ids(const Description& description);

/// The BOS, for formats that do not store it; kNoToken if the model has none.
[[nodiscard]] TokenId guess_bos(const Description& description, const TokenizerHints& hints);

}  // namespace minnow::text
