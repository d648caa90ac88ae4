#pragma once

#include "llm/bundle.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

/// Whether there is a Jinja template, which writes any BOS itself. The older keys leave that to the
/// tokenizer.
[[nodiscard]] bool has_jinja_template(const Bundle& bundle, const text::Tokenizer& tokenizer);

/// What the bundle knows of its tokenizer: the model's type, and the text of its templates.
[[nodiscard]] text::TokenizerHints tokenizer_hints(const Bundle& bundle);

/// The `jinja` key's templates, else the one in tokenizer.mtok, else the keys of older bundles.
[[nodiscard]] text::ChatTemplate load_chat_template(const Bundle& bundle,
                                                    const text::Tokenizer& tokenizer);

}  // namespace minnow::llm
