#pragma once

#include <memory>
#include <vector>

#include "llm/media.h"
#include "llm/prompt.h"
#include "text/marked_text.h"

// From a rendered chat to ids with pictures in them, in two steps:
//
//   "User:<image>Hi"  ->  52 25 slot 39  ->  52 25 start pad pad end 39
//
// The text is cut at the markers, so a marker need not be a token.

namespace minnow::llm {

/// Stands for one item until its layout takes its place. It is no token's id.
constexpr TokenId kMediaSlot = -1;

/// The ids of `text`, with kMediaSlot for each marker. One that was typed in a message stays text.
[[nodiscard]] std::vector<TokenId> encode_with_slots(const text::Tokenizer& tokenizer,
                                                     const text::MarkedText& text,
                                                     const MediaMarker& marker);

/// Puts the layout of each of the prompt's pictures in its slot, and moves the lengths that the
/// prompt records. Throws kInvalidArgument unless there is one slot for each picture.
void fill_slots(Prompt& prompt, const std::vector<std::shared_ptr<const MediaLayout>>& layouts);

}  // namespace minnow::llm
