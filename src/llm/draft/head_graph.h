#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "graph/graph.h"
#include "text/tokenizer/tokenizer.h"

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
  std::filesystem::path file;         // For messages.
  std::vector<text::TokenId> tokens;  // The one that each logit stands for.
  Graph graph;
  Dim rows;
  int64_t position_axes = 0;
  bool last_row_only = false;
  std::shared_ptr<const Matrix> output_matrix;
  /// Whether the inputs' names and the order in which they are joined agree on which is which.
  bool wiring_is_clear = false;
};

/// How far a loader goes to make sure that a head belongs to its trunk.
enum class HeadCheck : uint8_t {
  kAgainstTrunk,  // Its output matrix must be made of the trunk's rows.
  kShapesOnly,    // For timing.
};

}  // namespace minnow::llm
