#include "backends/opencl/library.h"

#include <algorithm>
#include <array>

#include "backends/gpu/kernels/parameters.h"

namespace minnow::gpu::opencl {
namespace {

constexpr cl_uint kMostListed = 32;

template <typename T>
T device_property(cl_device_id device, cl_device_info name) {
  T value{};
  cl().GetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

std::string device_text(cl_device_id device, cl_device_info name) {
  auto text = device_property<std::array<char, 1024>>(device, name);
  text.back() = '\0';
  return text.data();
}

DeviceInfo describe(cl_device_id device) {
  const bool is_software =
      (device_property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
  const bool shares_memory = device_property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  const bool has_images = device_property<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) != 0;
  const auto pixels = device_property<size_t>(device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE);
  return {
      .backend = "opencl",
      .name = device_text(device, CL_DEVICE_NAME),
      .driver = device_text(device, CL_DRIVER_VERSION),
      .kind = is_software     ? DeviceKind::kSoftware
              : shares_memory ? DeviceKind::kIntegrated
                              : DeviceKind::kDiscrete,
      .memory_bytes = device_property<cl_long>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_buffer_bytes = device_property<cl_long>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .max_threads =
          static_cast<int>(device_property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)),
      .shared_bytes = static_cast<int>(device_property<cl_long>(device, CL_DEVICE_LOCAL_MEM_SIZE)),
      .max_image_bytes = has_images ? static_cast<int64_t>(pixels * sizeof(cl_uint4)) : 0,
      .borrows_memory = is_software || shares_memory};
}

}  // namespace

Library& cl() {
  static Library library;
  return library;
}

void FoundDevice::check(cl_int code, const char* call) const {
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY) {
    throw out_of_memory(info, call);
  }
  if (code != CL_SUCCESS) throw device_failure(info, call, code);
}

std::vector<FoundDevice> find_devices() {
  std::array<cl_platform_id, kMostListed> platforms{};
  cl_uint platform_count = 0;
  if (cl().GetPlatformIDs(kMostListed, platforms.data(), &platform_count) != CL_SUCCESS) {
    platform_count = 0;
  }
  std::vector<FoundDevice> found;
  for (cl_platform_id platform :
       std::span(platforms).first(std::min(platform_count, kMostListed))) {
    std::array<cl_device_id, kMostListed> devices{};
    cl_uint count = 0;
    if (cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMostListed, devices.data(), &count) !=
        CL_SUCCESS) {
      continue;
    }
    for (cl_device_id device : std::span(devices).first(std::min(count, kMostListed))) {
      DeviceInfo info = describe(device);
      if (info.max_threads >= kWideThreads &&
          device_property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != 0) {
        found.push_back({device, std::move(info)});
      }
    }
  }
  if (found.empty())
    throw Error(ErrorCode::kUnsupported, "no OpenCL driver offers a suitable device");
  return found;
}

}  // namespace minnow::gpu::opencl
