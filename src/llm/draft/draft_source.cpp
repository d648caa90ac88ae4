#include "llm/draft/draft_source.h"

#include "base/error.h"
#include "base/finite.h"
#include "llm/logit_scan.h"
#include "llm/model.h"

namespace minnow::llm {

double share_of_step(int64_t weight_bytes, const Model& model) {
  return static_cast<double>(weight_bytes + 1) /
         static_cast<double>(model.architecture().active_bytes + 1);
}

Guess likeliest(std::span<const float> logits, std::vector<float>& scratch) {
  if (!all_finite(logits)) throw Error(ErrorCode::kNumeric, "the drafter's logits are not finite");
  const ptrdiff_t best = arg_max(logits);
  scratch.resize(logits.size());
  return {static_cast<TokenId>(best), 1 / exponentiate(logits, logits[best], 1, scratch)};
}

}  // namespace minnow::llm
