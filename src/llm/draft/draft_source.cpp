#include "llm/draft/draft_source.h"

#include "llm/model.h"

namespace minnow::llm {

double share_of_step(int64_t weight_bytes, const Model& model) {
  return static_cast<double>(weight_bytes + 1) /
         static_cast<double>(model.architecture().active_bytes + 1);
}

}  // namespace minnow::llm
