#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "embed/encoder_parts.h"
#include "graph/builder.h"
#include "load/checkpoint/config.h"

// What sentence-transformers saves around a checkpoint. modules.json lists the stages, and each
// has its settings in a folder:
//
//   Transformer   .            sentence_bert_config.json: the length, and lower case
//   Pooling       1_Pooling    config.json: the mode
//   Dense         2_Dense      config.json and model.safetensors
//   Normalize     3_Normalize
//
// config_sentence_transformers.json has the prompts. Whatever else would change the result is
// refused, by its file and key.

namespace minnow::load {

/// A stage that follows pooling.
struct Stage {
  std::filesystem::path dense;  // The folder of a Dense module; empty for Normalize.
};

struct Pipeline {
  std::filesystem::path folder;
  Config config;  // The checkpoint's config.json.
  embed::Task task;
  /// Nothing if the checkpoint's own head gives the score, or if no file states how to pool.
  std::optional<embed::Pooling> pooling;
  std::vector<Stage> stages;
  std::optional<UnaryFn> activation;  // Of a reranker's score.
  /// The tokens whose logits a LogitScore module compares: the true one, then the false one.
  std::vector<int64_t> verdicts;
  embed::TextForm form;  // With no frame. `max_tokens` is 0 if no file states it.
  std::vector<std::filesystem::path> files;  // All that hold settings. They may be missing.
};

/// Whether a name among the config's `architectures` has that ending.
[[nodiscard]] bool has_architecture(const Config& config, std::string_view ending);

/// Whether they are those of a chat model, as they are taken to be if none is stated.
[[nodiscard]] bool generates_text(const Config& config);

/// Reads no weight, so the folder need hold only its JSON files.
[[nodiscard]] Pipeline read_pipeline(const std::filesystem::path& folder, Config config,
                                     embed::Task task);

/// The pipeline's form for a model that can number `positions` tokens.
[[nodiscard]] embed::TextForm form_within(const Pipeline& pipeline, int64_t positions);

/// Ends a head: adds the stages and the activation to `x`, which is [1, width].
[[nodiscard]] Graph finish_head(GraphBuilder& builder, ValueId x, const Pipeline& pipeline);

}  // namespace minnow::load
