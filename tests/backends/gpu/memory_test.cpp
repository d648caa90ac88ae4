// What weights take on a device, and the estimates that depend on it. No driver is needed.

#include "harness.h"
#include "load/source.h"
#include "models/tiny_model.h"
#include "runtime/device_backend.h"

namespace minnow::gpu {
namespace {

class DeviceMemory : public testing::Test {
 protected:
  static constexpr int64_t kRows = 64;
  static constexpr int64_t kDepth = 256;
  static constexpr int64_t kBiasBytes = 4 * kRows;

  // With the levels and scales of these types of GGUF, which take 6 and 10 bits on a device.
  static Projection like_q4_k() {
    return quantised(kRows, kDepth, {.block = 32, .has_offset = true});
  }
  static Projection like_q6_k(int64_t rows = kRows, int64_t depth = kDepth) {
    return quantised(rows, depth, {.bits = 6, .block = 16, .zero = 32});
  }
  static constexpr int64_t kQ4kBytes = kRows * kDepth * 6 / 8 + kBiasBytes;
  static constexpr int64_t kQ6kBytes = kRows * kDepth * 10 / 8 + kBiasBytes;

  void SetUp() override { driver_->claims.kind = DeviceKind::kDiscrete; }

  void leave_free(int64_t bytes) { driver_->claims.memory_bytes = Buffer::all_bytes() + bytes; }

  // The estimate, which must be what loading then takes.
  DeviceWeights weigh(const Graph& graph) {
    Program program = compile(graph, {.targets = backend_->targets()});
    const DeviceWeights weights = DeviceBackend::of(*backend_)->weigh(program);
    const int64_t before = Buffer::all_bytes();
    const auto executable = backend_->load(std::move(program), {});
    EXPECT_EQ(Buffer::all_bytes() - before, weights.dense + weights.experts);
    return weights;
  }

  std::shared_ptr<SpyDriver> driver_ = std::make_shared<SpyDriver>();
  std::shared_ptr<Backend> backend_ = trusting(driver_);
};

TEST_F(DeviceMemory, MatricesOfOneInputKeepTheirOwnWidths) {
  Case c;
  const ValueId x = c.random({1, kDepth});
  c.check(c.mul(c.unary(UnaryFn::kSilu, c.linear(x, like_q4_k())), c.linear(x, like_q6_k())));
  const ValueId y = c.random({1, kDepth});
  for (const Projection& part : {like_q4_k(), like_q4_k(), like_q6_k()}) c.check(c.linear(y, part));
  EXPECT_EQ(weigh(c.finish()).dense, 3 * kQ4kBytes + 2 * kQ6kBytes);
}

TEST_F(DeviceMemory, PanelsAndFiltersCount) {
  Case c;
  c.check(c.linear(c.random({1, kDepth}), unquantised(1, kDepth, Storage::kF32)));
  c.check(
      c.conv2d(c.random({1, 3, 3, 8}), {unquantised(16, 32, Storage::kF16), {.kernel = {2, 2}}}));
  EXPECT_EQ(weigh(c.finish()).dense, 16 * kDepth * 4 + 16 * 32 * 2);
}

TEST_F(DeviceMemory, ExpertsMustFitAtTheirSizeThere) {
  const Expert expert{{like_q4_k(), like_q6_k()}, like_q6_k(kDepth, kRows)};
  const int64_t bytes = 2 * (kQ4kBytes + 2 * kQ6kBytes - kBiasBytes + 4 * kDepth);
  Case c;
  c.check(c.experts(c.random({1, kDepth}), c.random({1, 1}), c.given(test::Integers{0}, {1, 1}),
                    {{expert, expert}, gated_activation(UnaryFn::kSilu)}));
  const Graph graph = c.finish();
  EXPECT_EQ(weigh(graph).experts, bytes);
  const auto experts_on = [&](int64_t memory_bytes) {
    driver_->claims.memory_bytes = memory_bytes;
    return DeviceBackend::of(*backend_)->weigh(compile(graph)).experts;
  };
  EXPECT_EQ(experts_on(bytes * 100 / 84), bytes);
  EXPECT_EQ(experts_on(bytes * 100 / 86), 0);
}

TEST_F(DeviceMemory, WeightsMustFitBesideThoseOfOtherModels) {
  Case c;
  c.check(c.linear(c.random({1, kDepth}), like_q6_k()));
  const Graph graph = c.finish();
  leave_free(2 * kQ6kBytes - 1);
  std::optional<Loaded> first(std::in_place, *backend_, graph);
  EXPECT_TRUE(test::fails_with([&] { Loaded(*backend_, graph); }, {"the weights take", "Idle"}));
  first.reset();
  EXPECT_NO_THROW(Loaded(*backend_, graph));
}

TEST_F(DeviceMemory, TheDefaultContextIsWhatTheWeightsLeaveOfTheDevice) {
  const test::TempDir root;
  const auto source = load::open_source(test::write_tiny_bundle(
      root / "llama",
      {.width = 256, .inner = 2048, .config_patch = R"({"max_position_embeddings": 131072})"},
      {.bits = 5, .fast = true, .threads = 1}));
  const llm::Settings settings = llm::resolve_settings(source->read_settings({}));
  const llm::Architecture stored =
      load::inspect_model(*source, settings, make_cpu_backend({.threads = 1})).architecture;
  const llm::ModelFacts facts = load::inspect_model(*source, settings, backend_);
  // Five bits become eight, as the output matrix has already. That costs more than a step of the
  // default context.
  const int64_t growth = (stored.parameters - stored.vocabulary * stored.width) * 3 / 8;
  ASSERT_GT(growth, 1024 * facts.state.per_row);
  EXPECT_EQ(facts.architecture.weight_bytes, stored.weight_bytes + growth);
  EXPECT_EQ(facts.architecture.active_bytes, facts.architecture.weight_bytes);

  const int64_t state = facts.state.bytes_at(8192 + 100);
  leave_free((stored.weight_bytes + growth + facts.arena_bytes + state) * 10 / 9);
  EXPECT_EQ(load::load_model(*source, settings, backend_)->context(), 8192);
}

}  // namespace
}  // namespace minnow::gpu
