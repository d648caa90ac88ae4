#pragma once

#include "llm/model_parts.h"
#include "load/gguf/gguf_model.h"

namespace minnow::load {

/// Byte-level BPE, SentencePiece or WordPiece. Throws, naming the file, for any other.
[[nodiscard]] text::Tokenizer read_gguf_tokenizer(const GgufModel& model);

/// The file's templates or, if it has none, the framing that its tokens point to.
[[nodiscard]] llm::ChatFormat read_gguf_chat_format(const GgufModel& model,
                                                    const text::Tokenizer& tokenizer);

/// The token that a key such as "ggml.eos_token_id" names, if it is below `vocabulary`.
[[nodiscard]] std::optional<text::TokenId> stated_token(const GgufModel& model, const char* key,
                                                        int64_t vocabulary);

}  // namespace minnow::load
