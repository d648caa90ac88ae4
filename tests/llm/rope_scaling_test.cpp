#include "llm/rope_scaling.h"

#include <cmath>

#include "graph/builder.h"
#include "harness.h"

namespace minnow::llm {
namespace {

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
    EXPECT_TRUE(has_plain_frequencies(graph));
    apply_llama3_scaling(graph, 32);
    EXPECT_FALSE(has_plain_frequencies(graph));
    for (const auto& [index, value] : wanted) {
      EXPECT_NEAR(frequencies_of(graph)[(copies - 1) * 64 + index] / value, 1, 5e-7) << index;
    }
  }
}

TEST(RopeScaling, IsNeverAppliedTwice) {
  Graph graph = angles(123456, 32);
  apply_llama3_scaling(graph, 8);
  const std::vector<float> once = frequencies_of(graph);
  apply_llama3_scaling(graph, 8);
  EXPECT_EQ(frequencies_of(graph), once);
  EXPECT_TRUE(test::fails_with([&] { apply_llama3_scaling(graph, 32); }, {"already scaled"}));
}

TEST(RopeScaling, ALongLlamaChatWarnsOnceUnlessRepaired) {
  Warnings warnings;
  tiny_model("llama", {.rope_scaling = "llama3:32"})->note_length(9000, warnings.monitor);
  tiny_model("qwen3_5")->note_length(9000, warnings.monitor);
  const auto model = tiny_model("llama", {.threads = 2});
  Conversation conversation(model);
  conversation.reply(ids_prompt(*model, some_ids(8190)), greedy(2), warnings.monitor);
  EXPECT_TRUE(warnings.all.empty());

  const Reply reply =
      conversation.reply(ids_prompt(*model, some_ids(32000)), greedy(2), warnings.monitor);
  EXPECT_EQ(reply.ids.size(), 2U);
  EXPECT_EQ(warnings.all.size(), 1U);
  EXPECT_TRUE(warnings.have("--rope-scaling llama3:32"));
}

}  // namespace
}  // namespace minnow::llm
