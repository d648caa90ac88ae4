#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "convert/convert.h"

// Tiny models with random weights, so that tests need no stored data.
//
// The tokenizer is byte-level: ids 0 to 255 are the bytes, a few merges follow, and then the
// family's special tokens. The rest of the vocabulary is padding that prints nothing. Llama has a
// BOS and Llama 3's headers. The others use ChatML with JSON tool calls; Qwen3 and Qwen3.5 can
// think, which is off unless `enable_thinking` is set, and Qwen3.5 has markers for images.

namespace minnow::test {

struct TinyModel {
  std::string family = "llama";  // Or "qwen2", "qwen3" or "qwen3_5".
  uint64_t seed = 1;
  int64_t vocabulary = 320;  // At least 304.
  int64_t width = 64;
  int64_t inner = 128;  // Of the MLP.
  int64_t layers = 2;
  int64_t heads = 4;
  int64_t kv_heads = 2;
  int64_t head_size = 32;
  bool tied = true;
  std::string dtype = "BF16";  // Or "F16" or "F32".
  int64_t shards = 1;
  std::string config_patch;  // JSON, merged into the decoder's part of config.json.

  // Only for Qwen3.5.
  int64_t attention_interval = 2;  // Every so many layers one is attention; the rest are recurrent.
  int64_t key_heads = 2;
  int64_t value_heads = 4;
  int64_t key_size = 16;
  int64_t value_size = 32;
  bool tower = false;
  bool head = false;  // An MTP head. It is random too, so nearly all its drafts are wrong.
};

/// Creates the folder, as transformers would save it, and returns its path.
std::filesystem::path write_tiny_checkpoint(const std::filesystem::path& folder,
                                            const TinyModel& model = {});

/// Converts such a checkpoint into `folder`, with any head, and returns its path. The checkpoint
/// stays beside it, under the same name plus "-checkpoint".
std::filesystem::path write_tiny_bundle(const std::filesystem::path& folder,
                                        const TinyModel& model = {},
                                        convert::Options options = {.fast = true, .threads = 1});

}  // namespace minnow::test
