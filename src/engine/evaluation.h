#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "convert/evaluate.h"
#include "engine/models.h"

namespace minnow::engine {

/// A model, and perhaps a reference to compare it with, loaded for scoring texts. A checkpoint is
/// not converted: it runs unquantised, at high precision.
class Evaluator {
 public:
  /// `reference` names another model, which is loaded with the same flags, or at high precision if
  /// `exact_reference`.
  Evaluator(ModelRequest request, const std::optional<std::string>& reference, bool exact_reference,
            const Monitor& monitor = {});

  /// If so, flags that ask for rounding have no effect.
  [[nodiscard]] bool has_only_checkpoints() const;

  [[nodiscard]] convert::Evaluation score(std::string_view text,
                                          const convert::EvalOptions& options) const;

 private:
  std::shared_ptr<const llm::Model> model_;
  std::shared_ptr<const llm::Model> reference_;  // May be null.
};

}  // namespace minnow::engine
