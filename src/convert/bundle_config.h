#pragma once

#include <string>

#include "base/json_fwd.h"
#include "convert/checkpoint.h"
#include "text/tokenizer/mtok_writer.h"

// What a bundle says besides its graphs, gathered from a checkpoint's several JSON files.

namespace minnow::convert {

inline constexpr const char* kTokenizerFile = "tokenizer.mtok";
inline constexpr const char* kEmbeddingsFile = "embeddings_bf16.bin";

/// Every stop id that any of the files names, the chat template, its BOS and EOS, and the added
/// tokens that tokenizer.json lacks.
[[nodiscard]] text::TokenizerExport read_chat_settings(const Checkpoint& checkpoint,
                                                       const text::Tokenizer& tokenizer);

/// For config.json: file names, and the checkpoint's sampling defaults.
[[nodiscard]] Json run_config(const Checkpoint& checkpoint);

/// For llm_config.json, less where the embeddings lie.
[[nodiscard]] Json model_config(const Checkpoint& checkpoint, const text::StoredChat& chat);

}  // namespace minnow::convert
