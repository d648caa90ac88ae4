#pragma once

#include <functional>
#include <map>
#include <string>

#include "backends/gpu/gpu_backend.h"
#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow::gpu {

using test::Floats;

/// Stands between the back end and a driver, to count, to limit and to fail. With no driver behind
/// it, it runs nothing and reads back zeros.
class SpyDriver final : public Driver {
 public:
  struct Counts {
    int64_t allocations = 0;
    int64_t submissions = 0;
    int64_t downloads = 0;  // Not counting the status word.
    int64_t launches = 0;
    int64_t bytes = 0;  // Transferred, or in buffers that launches bind: more than really move.
    std::map<std::string_view, int> kernels;
  };

  explicit SpyDriver(std::shared_ptr<Driver> inner = nullptr);

  [[nodiscard]] const DeviceInfo& info() const override { return claims; }
  [[nodiscard]] const std::filesystem::path& cache_dir() const override { return cache_.path(); }
  [[nodiscard]] BufferPtr allocate(int64_t bytes) override;
  void run(const Batch& batch) override;

  DeviceInfo claims;
  Counts counts;
  int64_t allocations_left = INT64_MAX;
  int64_t submissions_left = INT64_MAX;

 private:
  std::shared_ptr<Driver> inner_;
  test::TempDir cache_;
};

/// A back end whose driver counts as having passed its self-test.
std::shared_ptr<Backend> trusting(const std::shared_ptr<SpyDriver>& driver, int gemv_threads = 64);

/// Tests on each real driver that MINNOW_TEST_BACKENDS names; on the others they are skipped.
class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  [[nodiscard]] std::shared_ptr<Driver> open(const std::filesystem::path& cache_root) const;

  std::shared_ptr<SpyDriver> driver_;
  std::shared_ptr<Backend> backend_;
};

#define MINNOW_ON_EACH_DEVICE(Suite)                                     \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("opencl", "vulkan"), \
                           [](const auto& each) { return each.param; })

/// A graph loaded at high precision. Symbol 0, if there is one, counts the rows.
class Loaded {
 public:
  Loaded(Backend& backend, const Graph& graph,
         LoadOptions options = {.cache_type = CacheType::kF32});

  /// Every output, integers converted to floats.
  std::vector<Floats> run(int64_t rows, const std::vector<test::Elements>& inputs,
                          const std::vector<Segment>& segments = {});

  std::shared_ptr<const Executable> executable;
  std::unique_ptr<Runner> runner;
};

/// A graph with its inputs' contents.
struct Case : GraphBuilder {
  ValueId given(test::Elements elements, const Shape& shape);
  ValueId random(const Shape& shape);
  /// Makes it an output.
  void check(ValueId value) { output(std::to_string(graph().outputs.size()), value); }

  std::vector<test::Elements> inputs;
};

/// Within `tolerance` times the larger of 1 and the expected number's size. NaN matches NaN.
testing::AssertionResult agree(const std::vector<Floats>& actual,
                               const std::vector<Floats>& expected, float tolerance = 2e-5F);

/// Random weights of about the size that keeps sums near 1. `how.scales` is filled in.
Projection quantised(int64_t outputs, int64_t inputs, Quantisation how, uint32_t seed = 1);
Projection unquantised(int64_t outputs, int64_t inputs, Storage storage, uint32_t seed = 1);

}  // namespace minnow::gpu
