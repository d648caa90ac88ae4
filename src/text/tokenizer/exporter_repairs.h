#pragma once

#include "text/tokenizer/description.h"

// Mends what MNN's exporters are known to have spoilt in a tokenizer.txt. Each function lists what
// it did in Description::repairs, and leaves a sound file alone.

namespace minnow::text {

/// Up to 3.0.5, type 1 dropped from each token the bytes that were no whole character. The tokens
/// of single bytes can be told from their places. The pieces need not be indexed.
void restore_byte_tokens(Description& description);

/// Up to 3.2.0, type 1 has `<|begin_of_sentence|>` for DeepSeek's `<｜begin▁of▁sentence｜>`, and so
/// on, while a Jinja template has the true spelling.
void restore_wide_tokens(Description& description, const TokenizerHints& hints);

}  // namespace minnow::text
