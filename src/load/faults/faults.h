#pragma once

#include "llm/model_parts.h"
#include "load/lineage.h"

// The ways in which MNN's exporters have departed from a family's model; docs/repairs.md lists
// them. Each function first makes sure of the family, and then looks for each fault in the graph
// itself, so an export that has been mended is left alone. A fault is repaired or warned of.

namespace minnow::load {

void mend_gemma2(llm::ModelParts& parts, const Traits& traits);
void mend_gemma3(llm::ModelParts& parts, const Traits& traits);
void mend_gemma4(llm::ModelParts& parts, const Traits& traits);

void mend_smollm3(llm::ModelParts& parts, const Traits& traits);
void mend_qwen3_vl(llm::ModelParts& parts, const Traits& traits);
void mend_gpt_oss(llm::ModelParts& parts, const Traits& traits);
void warn_of_long_rope(llm::ModelParts& parts, const Traits& traits);

}  // namespace minnow::load
