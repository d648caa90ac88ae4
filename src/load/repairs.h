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

/// Gives `parts` the RoPE scaling that was lost or that `settings` asks for, and the trained length
/// of its family if it states none. It needs their decoder, type, paths and tokenizer.
void restore_lost_facts(llm::ModelParts& parts, const llm::Architecture& architecture,
                        const Provenance& provenance, const llm::Settings& settings);

}  // namespace minnow::load
