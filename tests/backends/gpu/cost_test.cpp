// What one decoded token asks of a device. Nothing needs to run, so it needs no driver.

#include <iostream>

#include "base/checked.h"
#include "base/environment.h"
#include "harness.h"
#include "llm/forward.h"
#include "load/source.h"
#include "models/tiny_model.h"

namespace minnow::gpu {
namespace {

int64_t bytes_of_weights(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr) continue;
    for (const Projection& part : linear->parts) bytes += part.weight->stored_bytes();
  }
  return bytes;
}

// MINNOW_COUNTED_BUNDLE may name another Llama to count.
TEST(LlamaToken, IsOneSubmissionOfSixLaunchesALayerThatReadsTheWeightsOnce) {
  const test::TempDir root;
  std::filesystem::path folder = environment("MINNOW_COUNTED_BUNDLE").value_or("");
  if (folder.empty()) {
    folder = test::write_tiny_bundle(
        root / "llama", {.width = 512, .inner = 1408, .heads = 8, .kv_heads = 1, .head_size = 64});
  }
  const auto source = load::open_source(folder);
  const auto driver = std::make_shared<SpyDriver>();
  driver->claims.memory_bytes = INT64_MAX;
  const auto model =
      load::load_model(*source, llm::resolve_settings(source->read_settings({})), trusting(driver));
  llm::Forward forward(model);
  const auto state = model->new_state();
  const llm::TokenId token = 1;
  const auto next_token = [&] {
    forward.run({.state = state.get(), .tokens = {&token, 1}});
    EXPECT_TRUE(forward.best_token());
  };
  next_token();
  driver->counts = {};
  next_token();

  SpyDriver::Counts& counts = driver->counts;
  const int64_t layers = counts.kernels["attention"];
  const int64_t weights = bytes_of_weights(model->executable().program().graph);
  std::cout << fmt::format("{} layers, {} launches, {} bytes, {} of weights\n", layers,
                           counts.launches, counts.bytes, weights);
  EXPECT_GE(layers, 2);
  EXPECT_EQ(counts.kernels["attention_merge"], layers);
  EXPECT_EQ(counts.kernels["norm"], 1);
  const int64_t output_chunks =
      ceil_div(model->output_matrix()->stored_bytes(), driver->claims.max_buffer_bytes);
  EXPECT_EQ(counts.kernels["gemv"], 4 * layers + output_chunks);
  EXPECT_LE(counts.launches - output_chunks, 6 * layers + 14);
  EXPECT_EQ(counts.submissions, 1);
  EXPECT_EQ(counts.received, 12);  // The best token, its logit and the status word.
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_GT(counts.bytes, weights);
  EXPECT_LE(counts.bytes, weights + weights / 10);
}

// Llama-3.2-3B's smallest product, and its deepest.
TEST(LlamaToken, FillsTheMultiprocessorsOfALargeCard) {
  const auto driver = std::make_shared<SpyDriver>();
  driver->claims.kind = DeviceKind::kDiscrete;
  driver->claims.max_threads = 1024;
  driver->on_batch = [](const Batch& batch) {
    for (const Command& command : batch.commands) {
      if (const auto* launch = std::get_if<Launch>(&command)) {
        EXPECT_GE(launch->groups * launch->kernel.threads, 128 * 2048);
      }
    }
    return true;
  };
  Case c;
  for (const int64_t depth : {3072, 8192}) {
    const Quantisation how{.block = 64, .scales = Bytes(Floats(3072 * depth / 64))};
    const Bytes levels(std::vector<uint8_t>(3072 * depth / 2));
    c.check(c.linear(c.random({1, depth}),
                     {std::make_shared<Matrix>(
                         Matrix{"zeros", 3072, depth, Storage::kQuantised, levels, how})}));
  }
  Loaded(*trusting(driver, to_words(starting_variants(driver->claims))), c.finish())
      .run(0, c.inputs);
  EXPECT_EQ(driver->counts.kernels["gemv"], 2);
}

TEST(Submissions, StayShortOnAPhoneEvenWithinOneOp) {
  constexpr int64_t kRows = 4096;
  constexpr int64_t kWidth = 1024;
  const auto driver = std::make_shared<SpyDriver>();
  driver->claims.kind = DeviceKind::kIntegrated;
  Case c;
  const ValueId x = c.given(Floats(kRows * kWidth), {kRows, 8, kWidth / 8});
  c.check(c.attention(x, x, x, {}));
  c.check(
      c.linear(c.reshape(x, {kRows, kWidth}), quantised(4 * kWidth, kWidth, {.block = kWidth})));
  Loaded loaded(*trusting(driver), c.finish());
  driver->counts = {};
  loaded.runner->run({.inputs = std::array<const void*, 1>{std::get<Floats>(c.inputs[0]).data()}});
  const int64_t work = 2 * kRows * kRows * kWidth + 4 * kRows * kWidth * kWidth;
  EXPECT_GE(driver->counts.submissions, work >> 32);
  EXPECT_LE(driver->counts.submissions, 2 * (work >> 32));
}

// The most work-groups of one kernel that a phone is given in a submission. The inputs are zeros.
int64_t most_groups_at_once(const Graph& graph, int64_t rows, std::string_view kernel) {
  const auto driver = std::make_shared<SpyDriver>();
  driver->claims.kind = DeviceKind::kIntegrated;
  int64_t most = 0;
  driver->on_batch = [&](const Batch& batch) {
    int64_t groups = 0;
    for (const Command& command : batch.commands) {
      const auto* launch = std::get_if<Launch>(&command);
      if (launch != nullptr && launch->kernel.name == kernel) groups += launch->groups;
    }
    most = std::max(most, groups);
    return true;
  };
  Loaded loaded(*trusting(driver), graph);
  std::vector<test::Elements> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& input : graph.inputs) {
    inputs.emplace_back(Floats(graph.values[input.value].elements().evaluate(std::array{rows})));
  }
  const auto state = loaded.executable->new_state();
  loaded.run(rows, inputs, {{state.get(), rows}});
  return most;
}

TEST(Submissions, StayShortWithoutAnyProduct) {
  constexpr int64_t kRows = 1024;
  constexpr int64_t kWidth = 1024;
  Case c;
  ValueId x = c.input("x", DType::kF32, {c.symbol("rows"), kWidth});
  for (int i = 0; i < 200; ++i) x = c.softmax(x, -1);
  c.check(x);
  const int64_t rows = most_groups_at_once(c.finish(), kRows, "softmax");
  EXPECT_GE(rows, kRows);
  EXPECT_LE(rows * kWidth, 1 << 26);
}

TEST(Submissions, SplitALongRecurrenceByItsHeads) {
  constexpr int64_t kHeads = 16;
  constexpr int64_t kSize = 128;
  constexpr int64_t kChannels = (2 + kHeads) * kSize;
  Case c;
  const Dim rows = c.symbol("rows");
  const ValueId gates = c.input("gates", DType::kF32, {rows, kHeads});
  c.check(c.linear_attention(c.input("x", DType::kF32, {rows, kChannels}), gates, gates,
                             {.key_heads = 1,
                              .value_heads = kHeads,
                              .key_size = kSize,
                              .value_size = kSize,
                              .taps = 4,
                              .filter = Floats(4 * kChannels)}));
  const Graph graph = c.finish();
  const int64_t all = most_groups_at_once(graph, 1, "delta_scan");
  EXPECT_EQ(all, kHeads * kSize / 8);
  EXPECT_EQ(most_groups_at_once(graph, 1024, "delta_scan"), all / 4);
}

}  // namespace
}  // namespace minnow::gpu
