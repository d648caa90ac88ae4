#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/file_watch.h"
#include "base/function_ref.h"
#include "base/monitor.h"
#include "embed/framing.h"
#include "embed/pooling.h"
#include "graph/graph.h"

// What a loader makes of an embedding model or a reranker. Both are
//
//   tokens -> embeddings -> body -> a state for each token -> pooling -> head -> result
//
// MiniLM's body is a BERT, its pooling the mean, and its head scales to unit length. A
// cross-encoder pools the first token, and its head gives one number.
//
// The body's symbol 0 counts the rows of a pass. Shapes may have further axes of extent 1.
//
//   embeddings    f32 [rows, width]
//   positions     i32 [rows]          optional: from 0 in each text
//   token_types   i32 [rows]          optional
//   -> states     f32 [rows, any]     one row in all under Pooling::kInGraph
//
// The head has one input, which is one text's pooled state, and one output.

namespace minnow::embed {

inline constexpr const char* kEmbeddingsInput = "embeddings";
inline constexpr const char* kPositionsInput = "positions";
inline constexpr const char* kTokenTypesInput = "token_types";
inline constexpr const char* kStatesOutput = "states";

enum class Task : uint8_t { kEmbed, kRerank };

struct EncoderParts {
  std::filesystem::path folder;
  /// It has watched the mapping of the matrices below, and noted the files of settings.
  std::shared_ptr<FileWatch> files;
  std::string model_type;  // Hugging Face's name; may be empty.
  Task task = Task::kEmbed;

  text::Tokenizer tokenizer;
  TextForm form;
  int64_t positions = 0;  // The most tokens that the body can number; at least form.max_tokens.

  std::shared_ptr<const Matrix> embeddings;  // [vocabulary, width].
  Graph body;
  Pooling pooling = Pooling::kMean;
  std::optional<Graph> head;
};

/// Puts what `quantise` makes of each unquantised matrix of the body in that matrix's place.
void quantise_body(EncoderParts& parts, FunctionRef<Matrix(const Matrix&)> quantise,
                   const Monitor& monitor);

/// The body's symbol 0, with its bounds.
[[nodiscard]] Dim row_symbol(const Graph& body);

}  // namespace minnow::embed
