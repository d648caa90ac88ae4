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
TEST(LlamaToken, IsOneSubmissionOfTenLaunchesALayerThatReadsTheWeightsOnce) {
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
  forward.feed(*state, {&token, 1});
  driver->counts = {};
  forward.feed(*state, {&token, 1});

  SpyDriver::Counts& counts = driver->counts;
  const int64_t layers = counts.kernels["attention"];
  const int64_t weights = bytes_of_weights(model->executable().program().graph);
  std::cout << fmt::format("{} layers, {} launches, {} bytes, {} of weights\n", layers,
                           counts.launches, counts.bytes, weights);
  EXPECT_GE(layers, 2);
  for (const char* once_a_layer : {"rope", "cache_store", "attention_merge"}) {
    EXPECT_EQ(counts.kernels[once_a_layer], layers) << once_a_layer;
  }
  EXPECT_EQ(counts.kernels["norm"], 2 * layers + 1);
  const int64_t output_chunks =
      ceil_div(model->output_matrix()->stored_bytes(), driver->claims.max_buffer_bytes);
  EXPECT_EQ(counts.kernels["gemv"], 4 * layers + output_chunks);
  EXPECT_LE(counts.launches - output_chunks, 10 * layers + 12);
  EXPECT_EQ(counts.submissions, 1);
  EXPECT_EQ(counts.downloads, 2);  // The logits and the hidden row, behind one wait.
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_GT(counts.bytes, weights);
  EXPECT_LE(counts.bytes, weights + weights / 10);
}

}  // namespace
}  // namespace minnow::gpu
