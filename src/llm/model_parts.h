#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file_watch.h"
#include "graph/graph.h"
#include "llm/draft/head_graph.h"
#include "llm/media.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

// What a loader makes of a model's files, and all that a Model is made from. The least that will do
// is a decoder, its embeddings, a tokenizer and a way to read the chat format. What may be damaged
// without harm to plain text, such as a template or a draft head, is a function that is called when
// it is first needed.

namespace minnow::llm {

class Model;

/// Where a model's parts are stored. A part that has no file of its own has the folder.
struct ModelFiles {
  std::filesystem::path folder;
  std::filesystem::path graph;
  std::filesystem::path weights;
  std::filesystem::path tokenizer;
};

struct ChatFormat {
  text::ChatTemplate chat_template;
  bool writes_prefix =
      true;  // If not, the tokenizer's prefix, such as a BOS, goes before its text.
};

struct ModelParts {
  ModelFiles paths;  // For messages.
  /// It has watched the mapping of the graphs and matrices below.
  std::shared_ptr<FileWatch> files = std::make_shared<FileWatch>();
  std::vector<std::filesystem::path> config_files;  // Those that say how its files are to be read.
  std::string model_type;                           // Hugging Face's name; may be empty.
  std::optional<int64_t> trained_length;            // In tokens.
  bool has_long_frequencies = false;                // Whether the context chose LongRoPE's set.
  std::vector<std::string> repairs;                 // Of what an exporter lost or broke.
  std::vector<std::string> warnings;                // For whoever runs the model.

  Graph decoder;                                   // Of the form that llm/decoder.h states.
  std::shared_ptr<const Matrix> embeddings;        // [at least the vocabulary, width].
  std::shared_ptr<const Matrix> layer_embeddings;  // Only if the decoder takes them.
  float layer_embedding_scale = 1;

  /// It may still be loading while the decoder is compiled: the two are most of a warm start.
  std::shared_future<text::Tokenizer> tokenizer;
  std::function<ChatFormat(const text::Tokenizer&)> read_chat_format;
  /// Empty, or giving nothing, if the model has no multi-token-prediction head.
  std::function<std::optional<HeadGraph>(const Model& trunk, HeadCheck)> read_head;

  std::shared_ptr<MediaEncoder> vision;  // Null for a model that takes only text.
  std::string tower_fault;               // Why there is no `vision`, if there was meant to be.
};

}  // namespace minnow::llm
