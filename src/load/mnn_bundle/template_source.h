#pragma once

#include "llm/model_parts.h"
#include "load/mnn_bundle/bundle.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::load {

/// What the bundle knows of its tokenizer: the model's type, and the text of its templates.
[[nodiscard]] text::TokenizerHints tokenizer_hints(const Bundle& bundle);

/// The `jinja` key's templates, else the one in tokenizer.mtok, else the keys of older bundles.
[[nodiscard]] llm::ChatFormat load_chat_format(const Bundle& bundle,
                                               const text::Tokenizer& tokenizer);

}  // namespace minnow::load
