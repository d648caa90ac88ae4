#pragma once

#include <cstdint>
#include <string_view>

#include "base/monitor.h"
#include "graph/graph.h"

namespace minnow::convert {

/// The matrices of Linear, Conv2d and Experts ops, in order.
[[nodiscard]] std::vector<const Projection*> projections_of(const Node& node);
[[nodiscard]] std::vector<const Projection*> projections_of(const Graph& graph);
[[nodiscard]] int64_t count_weights(const Graph& graph);

/// The progress of a task that goes through `weights` weights, reported in millions.
class Tally {
 public:
  Tally(const Monitor& monitor, std::string_view task, int64_t weights);

  void add(const Matrix& matrix);

 private:
  void report() const;

  const Monitor& monitor_;
  std::string_view task_;
  int64_t total_;
  int64_t done_ = 0;
};

}  // namespace minnow::convert
