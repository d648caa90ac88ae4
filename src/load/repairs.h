#pragma once

#include "llm/decoder.h"
#include "llm/model_parts.h"
#include "llm/settings.h"

namespace minnow::load {

/// What only a model's loader knows of it.
struct Provenance {
  /// Whether MNN's exporter wrote it. A checkpoint, and what Minnow converted, have lost nothing.
  bool is_export = false;
  bool ties_embeddings = false;
};

/// Repairs what an exporter broke in `parts`, and gives them any RoPE scaling that `settings` asks
/// for, and the trained length of their family if they state none. It needs their decoder, type,
/// paths and tokenizer.
void restore_lost_facts(llm::ModelParts& parts, const llm::Architecture& architecture,
                        const Provenance& provenance, const llm::Settings& settings);

}  // namespace minnow::load
