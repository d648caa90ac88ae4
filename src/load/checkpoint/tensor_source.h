#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/ops.h"

namespace minnow::load {

/// A language model's weights, under the names that transformers gives them, however they are
/// stored. A tensor that is missing or has another shape throws kBadModel, naming it.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  /// `name` + ".weight", with `name` + ".bias" if there is one.
  [[nodiscard]] virtual Projection projection(const std::string& name,
                                              const std::vector<int64_t>& shape) const = 0;
  /// They are all finite.
  [[nodiscard]] virtual std::vector<float> floats(const std::string& name,
                                                  const std::vector<int64_t>& shape) const = 0;

  /// [vocabulary, width].
  [[nodiscard]] virtual std::shared_ptr<const Matrix> embeddings() const = 0;
  /// Its weight is the embeddings, if they are tied.
  [[nodiscard]] virtual Projection output_projection() const = 0;
};

}  // namespace minnow::load
