#pragma once

#include "graph/graph.h"
#include "load/mnn_bundle/bundle.h"

// An exported graph takes more than a decoder does, and under other names. For example, Llama's
// takes `input_ids`, `position_ids`, `attention_mask` and `logits_index`. The first two become the
// inputs `embeddings` and `positions`; the mask becomes a rule of each attention op; and the index
// becomes the constant 0, since the compiler picks rows by itself.

namespace minnow::mnn {
class ModelFile;
}  // namespace minnow::mnn

namespace minnow::load {

/// Reads the bundle's graph, `file`, into the form that llm/decoder.h states. No weight is read.
[[nodiscard]] Graph import_decoder(const Bundle& bundle, const mnn::ModelFile& file);

}  // namespace minnow::load
