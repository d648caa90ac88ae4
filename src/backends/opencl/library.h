#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "backends/gpu/driver_support.h"

namespace minnow::gpu::opencl {

/// The system's OpenCL functions.
struct Library {
  void* handle = open_library(os::Library::kOpenCl);

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define MINNOW_CL(name) \
  decltype(&cl##name) name = reinterpret_cast<decltype(name)>(find_symbol(handle, "cl" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  MINNOW_CL(BuildProgram);
  MINNOW_CL(CreateBuffer);
  MINNOW_CL(CreateCommandQueue);
  MINNOW_CL(CreateContext);
  MINNOW_CL(CreateImage);
  MINNOW_CL(CreateKernel);
  MINNOW_CL(CreateProgramWithBinary);
  MINNOW_CL(CreateProgramWithSource);
  MINNOW_CL(EnqueueCopyBuffer);
  MINNOW_CL(EnqueueNDRangeKernel);
  MINNOW_CL(EnqueueReadBuffer);
  MINNOW_CL(EnqueueWriteBuffer);
  MINNOW_CL(Finish);
  MINNOW_CL(Flush);
  MINNOW_CL(GetDeviceIDs);
  MINNOW_CL(GetDeviceInfo);
  MINNOW_CL(GetKernelWorkGroupInfo);
  MINNOW_CL(GetPlatformIDs);
  MINNOW_CL(GetProgramBuildInfo);
  MINNOW_CL(GetProgramInfo);
  MINNOW_CL(ReleaseCommandQueue);
  MINNOW_CL(ReleaseContext);
  MINNOW_CL(ReleaseKernel);
  MINNOW_CL(ReleaseMemObject);
  MINNOW_CL(ReleaseProgram);
  MINNOW_CL(SetKernelArg);
#undef MINNOW_CL
};

/// Throws kUnsupported if there is none. Only tests change it.
[[nodiscard]] Library& cl();

struct Release {
  void operator()(cl_command_queue queue) const { cl().ReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { cl().ReleaseContext(context); }
  void operator()(cl_kernel kernel) const { cl().ReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { cl().ReleaseProgram(program); }
};
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

struct FoundDevice {
  cl_device_id id = nullptr;
  DeviceInfo info;

  /// Throws unless `code` is CL_SUCCESS.
  void check(cl_int code, const char* call) const;
};

/// Those that can run the kernels; throws kUnsupported if there is none.
[[nodiscard]] std::vector<FoundDevice> find_devices();

}  // namespace minnow::gpu::opencl
