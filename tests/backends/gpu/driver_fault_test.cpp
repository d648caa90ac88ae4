// The real drivers, with one of the system's functions made to fail.

#include <utility>

#include "harness.h"

#ifdef MINNOW_HAS_OPENCL
#include "backends/opencl/library.h"
#endif
#ifdef MINNOW_HAS_VULKAN
#include "backends/vulkan/context.h"
#endif

namespace minnow::gpu {
namespace {

class DriverFaults : public OnDevice {
 protected:
  // While `function` returns `kCode`, loading or running fails with `words`. Afterwards all is
  // well.
  template <auto kCode, typename Result, typename... Arguments>
  void expect_error(Result (*&function)(Arguments...), const char* words) {
    Case c;
    c.check(c.linear(c.random({1, 64}), quantised(5, 64, {.block = 32})));
    const Graph graph = c.finish();
    Loaded loaded(*backend_, graph);
    const auto real = std::exchange(function, [](Arguments...) -> Result { return kCode; });
    EXPECT_TRUE(test::fails_with([&] { loaded.run(0, c.inputs); }, {words}));
    EXPECT_TRUE(test::fails_with([&] { Loaded(*backend_, graph).run(0, c.inputs); }, {words}));
    function = real;
    EXPECT_TRUE(agree(loaded.run(0, c.inputs), test::execute(graph, {}, c.inputs)));
  }
};
MINNOW_ON_EACH_DEVICE(DriverFaults);

TEST_P(DriverFaults, AreErrorsThatNameTheirKind) {
#ifdef MINNOW_HAS_OPENCL
  if (GetParam() == "opencl") {
    opencl::Library& cl = opencl::cl();
    // Most drivers find a buffer's memory only when it is first used.
    expect_error<CL_MEM_OBJECT_ALLOCATION_FAILURE>(cl.EnqueueWriteBuffer, "out of memory");
    expect_error<CL_MEM_OBJECT_ALLOCATION_FAILURE>(cl.EnqueueNDRangeKernel, "out of memory");
    expect_error<CL_OUT_OF_RESOURCES>(cl.EnqueueReadBuffer, "was lost");
  }
#endif
#ifdef MINNOW_HAS_VULKAN
  if (GetParam() == "vulkan") {
    vulkan::Library& vk = vulkan::vk();
    expect_error<VK_ERROR_OUT_OF_DEVICE_MEMORY>(vk.AllocateMemory, "out of memory");
    expect_error<VK_ERROR_DEVICE_LOST>(vk.QueueSubmit, "was lost");
  }
#endif
}

#ifdef MINNOW_HAS_VULKAN
TEST_P(DriverFaults, LaterTokensRecordNoCommands) {
  if (GetParam() != "vulkan") return;
  Case c;
  const ValueId x = c.input("x", DType::kF32, {c.symbol("rows"), 24});
  const ValueId mixed = c.short_conv(x, {.taps = 3, .filter = test::random_floats(24, 1)});
  const ValueId heads = c.reshape(mixed, {c.extent(x, 0), 1, 8});
  c.check(c.attention(heads, heads, heads, {.rule = {.causal = true}, .cache = 0}));
  const Graph graph = c.finish();
  Loaded model(*backend_, graph);
  Loaded reference(*make_cpu_backend({.threads = 1}), graph);
  const auto state = model.executable->new_state();
  const auto reference_state = reference.executable->new_state();
  const auto next_token = [&] {
    const Floats row = test::random_floats(24, state->length());
    EXPECT_TRUE(agree(model.run(1, {row}, {{state.get(), 1}}),
                      reference.run(1, {row}, {{reference_state.get(), 1}})));
  };
  while (state->length() < 6) next_token();
  const auto real = std::exchange(vulkan::vk().BeginCommandBuffer,
                                  [](auto...) -> VkResult { return VK_ERROR_DEVICE_LOST; });
  while (state->length() < 64 && !HasFailure()) EXPECT_NO_THROW(next_token());
  vulkan::vk().BeginCommandBuffer = real;
  next_token();
}
#endif

}  // namespace
}  // namespace minnow::gpu
