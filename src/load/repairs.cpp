#include "load/repairs.h"

#include "base/error.h"
#include "load/faults/faults.h"
#include "load/lineage.h"
#include "load/rope_scaling.h"

namespace minnow::load {
namespace {

void restore_rope_scaling(llm::ModelParts& parts, const Traits& traits, bool is_export,
                          const llm::Settings& settings) {
  std::optional<double> factor = settings.llama3_rope_factor;
  if (factor > 0 && settings.scales_only_llama3 && !is_unscaled_llama3(traits)) {
    parts.warnings.push_back(fmt::format(
        "{}: --rope-scaling leaves this model as it is, since it is not a Llama 3 that lacks it",
        parts.paths.folder.string()));
    return;
  }
  if (factor > 0 && !may_be_llama(traits)) {
    throw Error(ErrorCode::kInvalidArgument,
                "--rope-scaling llama3 is for Llama 3, but this model's type is {:.60}",
                traits.model_type);
  }
  if (!factor) factor = is_export ? lost_llama3_factor(traits) : 0;
  if (*factor == 0) return;
  apply_llama3_scaling(parts.decoder, *factor);
  parts.repairs.push_back(fmt::format("restored Llama 3's RoPE scaling (llama3:{})", *factor));
}

}  // namespace

void restore_lost_facts(llm::ModelParts& parts, const llm::Architecture& architecture,
                        const Provenance& provenance, const llm::Settings& settings) {
  const auto has_token = [&](std::string_view token) {
    try {
      return parts.tokenizer.get().find(token).has_value();
    } catch (const Error&) {
      return false;  // Model throws it again, where it is not taken for a fault of the graph.
    }
  };
  const Traits traits{.model_type = parts.model_type,
                      .rope_base = plain_rope_base(parts.decoder),
                      .width = architecture.width,
                      .vocabulary = architecture.vocabulary,
                      .ties_embeddings = provenance.ties_embeddings,
                      .has_token = has_token};
  restore_rope_scaling(parts, traits, provenance.is_export, settings);
  if (provenance.is_export && settings.repairs) {
    for (const auto mend : {mend_gemma2, mend_gemma3, mend_gemma4, mend_smollm3, mend_qwen3_vl,
                            mend_gpt_oss, warn_of_long_rope}) {
      mend(parts, traits);
    }
  }
  if (parts.trained_length.value_or(0) == 0) parts.trained_length = family_trained_length(traits);
}

}  // namespace minnow::load
