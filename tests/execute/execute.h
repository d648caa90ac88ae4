#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "graph/builder.h"

// Running small stateless graphs on the CPU back end.

namespace minnow::test {

using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;
using Elements = std::variant<Floats, Integers>;

struct RunOptions {
  bool fuse = true;
  int threads = 1;
  Precision precision = Precision::kHigh;
};

/// Every output of one pass, integers converted to floats.
[[nodiscard]] std::vector<Floats> execute(const Graph& graph, const std::vector<int64_t>& symbols,
                                          const std::vector<Elements>& inputs,
                                          const RunOptions& options = {});

/// The same on any back end. `graph` is the runner's.
[[nodiscard]] std::vector<Floats> run_pass(Runner& runner, const Graph& graph,
                                           const std::vector<int64_t>& symbols,
                                           const std::vector<Elements>& inputs,
                                           std::span<const Segment> segments = {});

/// Uniform in [-1, 1).
[[nodiscard]] Floats random_floats(int64_t count, uint32_t seed);

/// A layer of random fp32 weights.
[[nodiscard]] Projection random_projection(int64_t outputs, int64_t inputs, uint32_t seed);

[[nodiscard]] testing::AssertionResult all_close(std::span<const float> actual,
                                                 std::span<const float> expected, float tolerance);

template <typename T>
[[nodiscard]] int count_ops(const Graph& graph) {
  int count = 0;
  for (const Node& node : graph.nodes) count += node.as<T>() != nullptr ? 1 : 0;
  return count;
}

}  // namespace minnow::test
