// The real drivers, with one of the system's functions made to fail.

#include <utility>

#include "harness.h"

#ifdef MINNOW_HAS_OPENCL
#include "backends/opencl/kernel_objects.h"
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
    expect_error<CL_OUT_OF_HOST_MEMORY>(cl.SetKernelArg, "out of memory");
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

TEST_P(DriverFaults, LaterTokensRecordNoCommandsAndSetNoArguments) {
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
  const auto fill_page_without = [&]<typename Result, typename... Arguments>(
                                     Result (*&function)(Arguments...)) {
    const auto real = std::exchange(function, [](Arguments...) { return static_cast<Result>(-4); });
    while (state->length() < 64 && !HasFailure()) EXPECT_NO_THROW(next_token());
    function = real;
  };
#ifdef MINNOW_HAS_OPENCL
  if (GetParam() == "opencl") fill_page_without(opencl::cl().SetKernelArg);
#endif
#ifdef MINNOW_HAS_VULKAN
  if (GetParam() == "vulkan") fill_page_without(vulkan::vk().BeginCommandBuffer);
#endif
  next_token();
}

TEST_P(DriverFaults, SubnormalScalesCountEvenIfTheDriverFlushesThem) {
  // Each output has one block, whose scale is on either side of the least normal half.
  const std::vector<uint16_t> scales{0x0001, 0x8001, 0x0155, 0x03FF, 0x83FF, 0x0400, 0x8400, 0};
  Matrix matrix = *quantised(std::ssize(scales), 32, {.bits = 8, .block = 32, .zero = 128}).weight;
  matrix.quantisation.scales = Bytes(std::vector(scales));
  matrix.quantisation.scale_storage = Storage::kF16;
  Case c;
  c.check(c.linear(c.given(Floats(32, 4096), {1, 32}), {std::make_shared<Matrix>(matrix)}));
  const Graph graph = c.finish();
  const auto expect_agreement = [&](Backend& backend) {
    EXPECT_TRUE(agree(Loaded(backend, graph).run(0, c.inputs), test::execute(graph, {}, c.inputs)));
  };
  expect_agreement(*backend_);
#ifdef MINNOW_HAS_OPENCL
  if (GetParam() != "opencl") return;
  static const auto kReal = opencl::cl().CreateProgramWithSource;
  opencl::cl().CreateProgramWithSource = [](cl_context context, cl_uint count, const char** texts,
                                            const size_t* sizes, cl_int* code) {
    std::string source(texts[0], sizes[0]);
    source.insert(
        source.find("return vload_half2("),
        "word &= (word & 0x7C00u ? 0xFFFFu : 0u) | (word & 0x7C000000u ? ~0xFFFFu : 0u);");
    const char* text = source.c_str();
    return kReal(context, count, &text, nullptr, code);
  };
  EXPECT_NO_THROW(expect_agreement(*trusting(std::make_shared<SpyDriver>(open({})))));
  opencl::cl().CreateProgramWithSource = kReal;
#endif
}

#ifdef MINNOW_HAS_OPENCL
TEST_P(DriverFaults, KernelObjectsAreReusedBeyondTheirLimit) {
  if (GetParam() != "opencl") return;
  // Each layer has buffers of its own.
  Case c;
  const ValueId x = c.random({1, 4});
  for (uint32_t seed = 0; seed < opencl::KernelObjects::kMostObjects + 9; ++seed) {
    c.check(c.norm(x, {.rms = true, .gain = test::random_floats(4, seed)}));
  }
  const Graph graph = c.finish();
  Loaded loaded(*backend_, graph);
  const std::vector<Floats> expected = test::execute(graph, {}, c.inputs);
  EXPECT_TRUE(agree(loaded.run(0, c.inputs), expected));
  const auto real = std::exchange(opencl::cl().CreateKernel,
                                  [](cl_program, const char*, cl_int* code) -> cl_kernel {
                                    *code = CL_OUT_OF_HOST_MEMORY;
                                    return nullptr;
                                  });
  EXPECT_NO_THROW(EXPECT_TRUE(agree(Loaded(*backend_, graph).run(0, c.inputs), expected)));
  opencl::cl().CreateKernel = real;
}
#endif

}  // namespace
}  // namespace minnow::gpu
