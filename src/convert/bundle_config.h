#pragma once

#include <string>

#include "base/json_fwd.h"
#include "load/checkpoint/checkpoint.h"
#include "text/tokenizer/mtok_writer.h"

// What a bundle says besides its graphs, gathered from a checkpoint's several JSON files.

namespace minnow::convert {

inline constexpr const char* kTokenizerFile = "tokenizer.mtok";
inline constexpr const char* kEmbeddingsFile = "embeddings_bf16.bin";

/// Throws kUnsupported, naming it, if the model has a part that no bundle written here can hold.
void refuse_unwritable(const load::Checkpoint& checkpoint);

/// For config.json: file names, and the checkpoint's sampling defaults.
[[nodiscard]] Json run_config(const load::Checkpoint& checkpoint);

/// For llm_config.json, less where the embeddings lie.
[[nodiscard]] Json model_config(const load::Checkpoint& checkpoint, const text::StoredChat& chat);

}  // namespace minnow::convert
