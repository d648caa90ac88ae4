#include "convert/tally.h"

namespace minnow::convert {

std::vector<const Projection*> projections_of(const Node& node) {
  std::vector<const Projection*> found;
  if (const auto* conv = node.as<op::Conv2d>()) found.push_back(&conv->filter);
  if (const auto* linear = node.as<op::Linear>()) {
    for (const Projection& part : linear->parts) found.push_back(&part);
  }
  if (const auto* mixture = node.as<op::Experts>()) {
    for (const Expert& expert : mixture->experts) {
      for (const Projection& part : expert.inner) found.push_back(&part);
      found.push_back(&expert.outer);
    }
  }
  return found;
}

std::vector<const Projection*> projections_of(const Graph& graph) {
  std::vector<const Projection*> found;
  for (const Node& node : graph.nodes) {
    const std::vector<const Projection*> own = projections_of(node);
    found.insert(found.end(), own.begin(), own.end());
  }
  return found;
}

int64_t count_weights(const Graph& graph) {
  int64_t count = 0;
  for (const Projection* projection : projections_of(graph)) {
    count += projection->weight->rows * projection->weight->columns;
  }
  return count;
}

Tally::Tally(const Monitor& monitor, std::string_view task, int64_t weights)
    : monitor_(monitor), task_(task), total_(weights) {
  report();
}

void Tally::add(const Matrix& matrix) {
  done_ += matrix.rows * matrix.columns;
  report();
}

void Tally::report() const {
  constexpr int64_t kUnit = 1'000'000;
  const int64_t end = total_ / kUnit + 1;
  monitor_.report({task_, done_ == total_ ? end : done_ / kUnit, end});
}

}  // namespace minnow::convert
