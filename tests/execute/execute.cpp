#include "execute/execute.h"

#include <cmath>
#include <random>

namespace minnow::test {

std::vector<Floats> execute(const Graph& graph, const std::vector<int64_t>& symbols,
                            const std::vector<Elements>& inputs, const RunOptions& options) {
  const auto runner =
      make_cpu_backend({.threads = options.threads})
          ->load(compile(graph, {.fuse = options.fuse}), {.precision = options.precision})
          ->new_runner();
  return run_pass(*runner, graph, symbols, inputs);
}

std::vector<Floats> run_pass(Runner& runner, const Graph& graph,
                             const std::vector<int64_t>& symbols,
                             const std::vector<Elements>& inputs,
                             std::span<const Segment> segments) {
  std::vector<const void*> pointers;
  pointers.reserve(inputs.size());
  for (const Elements& input : inputs) {
    pointers.push_back(
        std::visit([](const auto& given) -> const void* { return given.data(); }, input));
  }
  runner.run({.symbols = symbols, .inputs = pointers, .segments = segments});
  std::vector<Floats> outputs;
  for (int port = 0; port < std::ssize(graph.outputs); ++port) {
    if (graph.values[graph.outputs[port].value].type == DType::kF32) {
      outputs.emplace_back(runner.floats(port).begin(), runner.floats(port).end());
    } else {
      outputs.emplace_back(runner.ints(port).begin(), runner.ints(port).end());
    }
  }
  return outputs;
}

Floats random_floats(int64_t count, uint32_t seed) {
  std::mt19937 generator(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(generator() >> 8) * 0x1p-23F - 1;
  return values;
}

Projection random_projection(int64_t outputs, int64_t inputs, uint32_t seed) {
  return {std::make_shared<const Matrix>(Matrix::from_floats(
              "random", outputs, inputs, random_floats(outputs * inputs, seed))),
          random_floats(outputs, seed + 1000)};
}

testing::AssertionResult all_close(std::span<const float> actual, std::span<const float> expected,
                                   float tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= tolerance) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace minnow::test
