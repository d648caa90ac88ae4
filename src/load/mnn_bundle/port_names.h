#pragma once

// What MNN's exporter calls the inputs of a chat model's graphs. Its outputs have the names that
// llm/decoder.h gives them.

namespace minnow::load {

inline constexpr const char* kMnnEmbeddings = "input_ids";  // Not ids, despite the name.
inline constexpr const char* kMnnPositions = "position_ids";
inline constexpr const char* kMnnMask = "attention_mask";
inline constexpr const char* kMnnFirstKept = "logits_index";  // The first row that needs logits.
inline constexpr const char* kMnnDeepstack = "deepstack_embeds";
inline constexpr const char* kMnnLayerEmbeddings = "ple_embeddings";
inline constexpr const char* kMnnHeadEmbeddings = "input_embed";

// The one output of an embedding model's graph.
inline constexpr const char* kMnnSentenceEmbeddings = "sentence_embeddings";

}  // namespace minnow::load
