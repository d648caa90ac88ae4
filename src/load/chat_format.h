#pragma once

#include "base/json_fwd.h"
#include "llm/model_parts.h"

namespace minnow::load {

/// Fills in from the tokenizer what `source` leaves empty, and parses it. A Jinja template writes
/// any BOS itself. With none, the `*prompt_template` members of the object `prompt_keys` stand in,
/// and leave that to the tokenizer.
[[nodiscard]] llm::ChatFormat make_chat_format(text::TemplateSource source,
                                               const text::Tokenizer& tokenizer,
                                               const Json& prompt_keys);

}  // namespace minnow::load
