#pragma once

#include <functional>
#include <map>
#include <string>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/variants.h"
#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow::gpu {

using test::Floats;

/// Stands between the back end and a driver, to count, to limit and to fail. With no driver behind
/// it, it runs nothing and reads back zeros. New buffers hold NaNs, since software devices would
/// mostly give zeros, and hardware gives anything.
class SpyDriver final : public Driver {
 public:
  struct Counts {
    int64_t allocations = 0;
    int64_t submissions = 0;
    int64_t downloads = 0;  // Not counting the status word.
    int64_t launches = 0;
    int64_t bytes = 0;  // Transferred, or in buffers that launches bind: more than really move.
    int64_t sent = 0;
    int64_t received = 0;
    int64_t borrowed = 0;  // Bytes, like the last two.
    int64_t images = 0;    // Launches that read one.
    std::map<std::string_view, int> kernels;
  };

  explicit SpyDriver(std::shared_ptr<Driver> inner = nullptr);

  [[nodiscard]] const DeviceInfo& info() const override { return claims; }
  [[nodiscard]] const std::filesystem::path& cache_dir() const override { return cache_.path(); }
  [[nodiscard]] BufferPtr allocate(int64_t bytes) override;
  [[nodiscard]] BufferPtr borrow(std::span<const std::byte> bytes,
                                 std::shared_ptr<const void> owner) override;
  [[nodiscard]] bool allows(const Kernel& kernel) override;
  void run(const Batch& batch) override;

  DeviceInfo claims;
  Counts counts;
  int64_t allocations_left = INT64_MAX;
  int64_t submissions_left = INT64_MAX;
  int kernel_threads = INT32_MAX;  // The most that it allows any one kernel.
  /// It sees each batch first, and may keep it from running by returning false.
  std::function<bool(const Batch&)> on_batch;

 private:
  void spoil_new_buffers();

  std::shared_ptr<Driver> inner_;
  std::vector<std::weak_ptr<Buffer>> new_buffers_;
  test::TempDir cache_;
};

/// A back end whose driver counts as having passed its self-test, and as having chosen these.
std::shared_ptr<Backend> trusting(const std::shared_ptr<SpyDriver>& driver,
                                  std::string_view variants = "");

/// Tests on each real driver that MINNOW_TEST_BACKENDS names; on the others they are skipped.
/// The parameter is its name, and then any variants; a driver that lacks those is skipped too.
class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  [[nodiscard]] std::shared_ptr<Driver> open(const std::filesystem::path& cache_root) const;

  Variants variants_;
  std::shared_ptr<SpyDriver> driver_;
  std::shared_ptr<Backend> backend_;
};

#define MINNOW_ON_EACH_DEVICE(Suite)                                     \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("opencl", "vulkan"), \
                           [](const auto& each) { return each.param; })

/// Between them these have every variant but the shapes, which have a test of their own.
#define MINNOW_WITH_EACH_VARIANT(Suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(                                                                     \
      , Suite,                                                                                  \
      testing::Values("opencl", "opencl gemv-256x4x2 gemv-images gemm-images gemm-halves",      \
                      "vulkan", "vulkan gemv-128x32x4 subgroups gemm-halves",                   \
                      "vulkan gemv-dots-128x32x4 subgroups gemm-dots",                          \
                      "opencl gemv-dots-128x32x4 subgroups gemm-dots", "vulkan gemm-matrices"), \
      name_of_variants)

/// The driver's name, and the last word of any variants.
std::string name_of_variants(const testing::TestParamInfo<std::string>& each);

/// A graph loaded at high precision, unless it is told otherwise. Symbol 0, if there is one, counts
/// the rows.
class Loaded {
 public:
  Loaded(Backend& backend, const Graph& graph,
         LoadOptions options = {.cache_type = CacheType::kF32},
         Precision precision = Precision::kHigh);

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
