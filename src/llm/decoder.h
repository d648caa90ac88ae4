#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "graph/graph.h"
#include "runtime/backend.h"

// The graph of a chat model, from embeddings to logits.
//
// Its symbol 0 counts the rows of a pass, and it is causal by itself: it takes no mask. Shapes may
// have further axes of extent 1.
//
//   embeddings        f32 [rows, width]
//   positions         i32 [1 or 3, rows]
//   deepstack         f32 [layers, rows, width]  optional: added after each of the first layers
//   layer_embeddings  f32 [rows, any]            optional: each token's row of a second table
//   -> logits         f32 [rows, vocabulary]
//   -> hidden_states  f32 [rows, any]            optional
//
// The names are roles. A loader gives them to the ports, whatever its files call those.

namespace minnow::llm {

inline constexpr const char* kEmbeddingsInput = "embeddings";
inline constexpr const char* kPositionsInput = "positions";
inline constexpr const char* kDeepstackInput = "deepstack";
inline constexpr const char* kLayerEmbeddingsInput = "layer_embeddings";
inline constexpr const char* kLogitsOutput = "logits";
inline constexpr const char* kHiddenOutput = "hidden_states";

/// The weights of its Linear ops, each once, in the order of their use.
[[nodiscard]] std::vector<std::shared_ptr<const Matrix>> matrices_of(const Graph& graph);

/// The matrix that gives the logits; null if they do not come from one.
[[nodiscard]] std::shared_ptr<const Matrix> output_matrix(const Graph& decoder);

/// The number by which it multiplies every row of its input, as Gemma's does; otherwise 1.
[[nodiscard]] float embedding_scale(const Graph& decoder);

/// What a decoder's graph tells of the model.
struct Architecture {
  int64_t width = 0;         // Of an embedding.
  int64_t hidden_width = 0;  // Of a row of hidden states; 0 if the graph gives none.
  int64_t vocabulary = 0;    // Of the logits, which may be wider than the tokenizer.
  int position_axes = 1;
  int attention_layers = 0;
  int recurrent_layers = 0;
  int64_t experts = 0;         // Of a layer that has them,
  int64_t active_experts = 0;  // and how many of those a token uses.
  int64_t heads = 0;           // These three are of the first attention layer.
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t parameters = 0;    // In its matrices.
  int64_t weight_bytes = 0;  // As they are stored; in a model's facts, as any GPU holds them.
  int64_t active_bytes = 0;  // Those that one token reads: all but the experts that it leaves out.
  int weight_bits = 0;       // Of most of the weights,
  int64_t weight_block = 0;  // and their block; 0 if they are not quantised.
};

/// Throws kBadModel if the graph is not of the form above.
[[nodiscard]] Architecture describe(const Graph& decoder);

/// Whether only its stateful ops mix rows, so that a pass may hold several conversations.
[[nodiscard]] bool joins_conversations(const Graph& decoder);

/// The outputs that compile_decoder() adds for a GPU: each row's best token, and its logit, which
/// is NaN unless all of the row's are finite.
inline constexpr const char* kBestTokenOutput = "best token";
inline constexpr const char* kBestLogitOutput = "best logit";

/// The symbols and inputs that compile_decoder() adds to pick rows. The first lists the rows of the
/// pass that are wanted at all; the second lists those, among the wanted, that need logits.
inline constexpr const char* kKeptRows = "kept_rows";
inline constexpr const char* kLogitRows = "logit_rows";

[[nodiscard]] Program compile_decoder(Graph decoder, const CompileOptions& options);

struct RowCounts {
  int64_t all = 0;
  int64_t kept = 0;
  int64_t logits = 0;
};

/// Makes `symbols` those of a pass of a compiled decoder.
void set_row_counts(const Graph& compiled, const RowCounts& counts, std::vector<int64_t>& symbols);

}  // namespace minnow::llm
