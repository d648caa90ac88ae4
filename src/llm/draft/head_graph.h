#pragma once

#include <filesystem>
#include <memory>

#include "graph/graph.h"
#include "llm/decoder.h"

// The graph of a multi-token-prediction head, whatever its file calls things. Symbol 0 counts the
// rows of a pass. Shapes may have further axes of extent 1.
//
//   embeddings  f32 [rows, width]    of each row's next token
//   hidden      f32 [rows, width]    the trunk's hidden states
//   positions   i32 [axes, rows]     optional
//   -> logits   f32 [rows, tokens]   for the token after the next; or for the last row alone
//   -> hidden   f32 [rows, width]    what enters the last matrix

namespace minnow::llm {

inline constexpr const char* kHeadEmbeddings = "embeddings";
inline constexpr const char* kHeadHidden = "hidden";
inline constexpr const char* kHeadPositions = "positions";
inline constexpr const char* kHeadLogits = "logits";

struct HeadGraph {
  Graph graph;
  Dim rows;
  int64_t position_axes = 0;
  bool last_row_only = false;
  std::shared_ptr<const Matrix> output_matrix;
  /// Whether the inputs' names and the order in which they are joined agree on which is which.
  bool wiring_is_clear = false;
};

/// Binds the inputs by where they flow to. `tokens` is how many logits a row must have. Throws,
/// with the reason, if the file is not such a head for a model of this architecture.
[[nodiscard]] HeadGraph import_head(const std::filesystem::path& file, const Architecture& trunk,
                                    int64_t tokens);

}  // namespace minnow::llm
