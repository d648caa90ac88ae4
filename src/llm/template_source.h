#pragma once

#include "llm/bundle.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

/// Whether there is a Jinja template, which writes any BOS itself. The older keys leave that to the
/// tokenizer.
[[nodiscard]] bool has_jinja_template(const Bundle& bundle, const text::Tokenizer& tokenizer);

/// The `jinja` key's template, else the one in tokenizer.mtok, else the keys of older bundles.
[[nodiscard]] text::ChatTemplate load_chat_template(const Bundle& bundle,
                                                    const text::Tokenizer& tokenizer);

}  // namespace minnow::llm
