#include "embed/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace minnow::embed {

std::string_view name_of(Pooling pooling) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"cls", "lasttoken", "mean", "max", "mean_sqrt_len_tokens", "weightedmean", "graph"});
  return kNames.at(static_cast<size_t>(pooling));
}

void Pooler::add(std::span<const float> row, int64_t position) {
  if (pooling_ == Pooling::kMax) {
    if (total_.empty()) total_.assign(row.begin(), row.end());
    for (size_t i = 0; i < row.size(); ++i) total_[i] = std::max(total_[i], row[i]);
    weight_ = 1;
    return;
  }
  const float weight = pooling_ == Pooling::kWeightedMean ? static_cast<float>(position + 1) : 1;
  total_.resize(row.size());
  for (size_t i = 0; i < row.size(); ++i) total_[i] += weight * row[i];
  weight_ += weight;
}

std::vector<float> Pooler::finish() {
  const float divisor = pooling_ == Pooling::kRootMean ? std::sqrt(weight_) : weight_;
  for (float& value : total_) value /= divisor;
  weight_ = 0;
  return std::exchange(total_, {});
}

}  // namespace minnow::embed
