#pragma once

#include <array>
#include <optional>

#include "embed/encoder_parts.h"

// Qwen3-Reranker is a chat model that is asked whether a document answers a query. Its score is
// how much likelier "yes" is than "no" as the first word of the reply. The prompt is the one that
// it was trained on, which its bundle does not hold.

namespace minnow::load {

/// Whether the tokenizer has the control tokens of that prompt.
[[nodiscard]] bool knows_yes_no_prompt(const text::Tokenizer& tokenizer);

/// The first tokens of "yes" and of "no".
[[nodiscard]] std::array<text::TokenId, 2> yes_and_no(const text::Tokenizer& tokenizer);

/// Sets the graphs, the pooling and the frame of `parts`, which has its tokenizer. `decoder` is as
/// llm/decoder.h states. Of its output matrix only the difference of two rows is kept.
void judge_by_yes_or_no(embed::EncoderParts& parts, Graph decoder,
                        std::optional<UnaryFn> activation);

}  // namespace minnow::load
