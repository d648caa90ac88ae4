#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace minnow::embed {

/// How the states of a text's tokens become one vector.
enum class Pooling : uint8_t {
  kFirst,
  kLast,
  kMean,
  kMax,
  kRootMean,      // The sum, over the square root of the count.
  kWeightedMean,  // A token's weight is its position plus 1.
  kInGraph,       // The graph pools by itself, and so takes one text at a time.
};

/// As sentence-transformers spells it, or "graph".
[[nodiscard]] std::string_view name_of(Pooling pooling);

/// Pools one text. Rows are added in order, so the result does not depend on how passes cut them.
class Pooler {
 public:
  explicit Pooler(Pooling pooling) : pooling_(pooling) {}

  void add(std::span<const float> row, int64_t position);
  /// Leaves the pooler ready for the next text.
  [[nodiscard]] std::vector<float> finish();

 private:
  Pooling pooling_;
  std::vector<float> total_;
  float weight_ = 0;
};

}  // namespace minnow::embed
