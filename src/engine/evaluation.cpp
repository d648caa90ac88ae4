#include "engine/evaluation.h"

namespace minnow::engine {

Evaluator::Evaluator(ModelRequest request, const std::optional<std::string>& reference,
                     bool exact_reference, const Monitor& monitor)
    : model_(load_as_stored(request, monitor)) {
  if (!reference) return;
  request.model = *reference;
  if (exact_reference) {
    request.flags.precision = "high";
    request.flags.kv = "f32";
  }
  reference_ = load_as_stored(request, monitor);
}

// Only a checkpoint's weights are streamed from their files.
bool Evaluator::has_only_checkpoints() const {
  return model_->settings().stream_weights &&
         (!reference_ || reference_->settings().stream_weights);
}

convert::Evaluation Evaluator::score(std::string_view text,
                                     const convert::EvalOptions& options) const {
  return convert::evaluate(model_, reference_, text, options);
}

}  // namespace minnow::engine
