#include "load/rope_scaling.h"

#include <cmath>

#include "graph/builder.h"
#include "harness.h"

namespace minnow::llm {
namespace {

using load::apply_llama3_scaling;
using load::plain_rope_base;

// Angles from frequencies that are rounded as exporters round them.
Graph angles(double theta, int count, int copies = 1) {
  std::vector<float> frequencies(count * copies);
  for (int i = 0; i < count * copies; ++i) {
    frequencies[i] =
        static_cast<float>(std::round(std::pow(theta, -1.0 * (i % count) / count) * 1e6) / 1e6);
  }
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  builder.input(kEmbeddingsInput, DType::kF32, {rows, 8});
  const ValueId positions =
      builder.cast(builder.input(kPositionsInput, DType::kI32, {rows, 1}), DType::kF32);
  builder.output("angles", builder.mul(positions, builder.floats(frequencies, {count * copies})));
  return builder.finish();
}

std::vector<float> frequencies_of(const Graph& graph) {
  return *graph.constant_floats(graph.producer(graph.outputs[0].value).inputs[1]);
}

TEST(RopeScaling, GivesTheFrequenciesOfTransformers) {
  // Its values for Llama 3.2 3B: theta 500,000, heads of 128, factor 32.
  const std::pair<int, double> wanted[] = {
      {1, 8.14617217e-01},  {28, 3.21144611e-03}, {29, 2.11840682e-03}, {32, 4.29556705e-04},
      {34, 9.70828623e-05}, {35, 2.38905304e-05}, {63, 7.67231469e-08}};
  for (const int copies : {1, 2}) {
    Graph graph = angles(500000, 64, copies);
    EXPECT_EQ(plain_rope_base(graph), 500000);
    apply_llama3_scaling(graph, 32);
    EXPECT_EQ(plain_rope_base(graph), std::nullopt);
    for (const auto& [index, value] : wanted) {
      EXPECT_NEAR(frequencies_of(graph)[(copies - 1) * 64 + index] / value, 1, 5e-7) << index;
    }
  }
}

// Cosines and sines at multiples of 1 and of 2,048, as the newest exporter looks them up.
Graph angle_tables(double theta, int count) {
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  builder.input(kEmbeddingsInput, DType::kF32, {rows, 8});
  const ValueId positions = builder.input(kPositionsInput, DType::kI32, {rows});
  for (const auto& [step, length] : {std::pair(2048, 258), std::pair(1, 2048)}) {
    for (const bool sines : {false, true}) {
      std::vector<float> table(length * count);
      for (int i = 0; i < length * count; ++i) {
        const int position = i / count * step;
        const double angle = position * std::pow(theta, -1.0 * (i % count) / count);
        table[i] =
            static_cast<float>(std::round((sines ? std::sin(angle) : std::cos(angle)) * 1e6) / 1e6);
      }
      builder.output(fmt::format("{}{}", sines ? "sin" : "cos", step),
                     builder.gather(builder.floats(table, {length, count}), positions, 0));
    }
  }
  return builder.finish();
}

TEST(RopeScaling, RewritesTablesOfCosinesAndSines) {
  Graph graph = angle_tables(500000, 64);
  EXPECT_EQ(plain_rope_base(graph), 500000);
  apply_llama3_scaling(graph, 32);
  EXPECT_EQ(plain_rope_base(graph), std::nullopt);
  const auto entry = [&](const char* table, int row, int column) {
    const ValueId looked_up = graph.outputs[graph.find_output(table)].value;
    return graph.constant_floats(graph.producer(looked_up).inputs[0])->at(row * 64 + column);
  };
  // The frequencies are those of transformers, as above.
  EXPECT_NEAR(entry("sin1", 2000, 32), std::sin(2000 * 4.29556705e-04), 1e-6);
  EXPECT_NEAR(entry("cos1", 3, 1), std::cos(3 * 8.14617217e-01), 1e-6);
  EXPECT_NEAR(entry("sin2048", 50, 63), std::sin(50 * 2048 * 7.67231469e-08), 1e-6);
  EXPECT_NEAR(entry("cos2048", 9, 35), std::cos(9 * 2048 * 2.38905304e-05), 1e-6);
}

TEST(RopeScaling, IsNeverAppliedTwice) {
  Graph graph = angles(123456, 32);
  apply_llama3_scaling(graph, 8);
  const std::vector<float> once = frequencies_of(graph);
  apply_llama3_scaling(graph, 8);
  EXPECT_EQ(frequencies_of(graph), once);
  EXPECT_TRUE(test::fails_with([&] { apply_llama3_scaling(graph, 32); }, {"already scaled"}));
}

}  // namespace
}  // namespace minnow::llm
