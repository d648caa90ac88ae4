#include "backends/opencl/library.h"

#include <algorithm>
#include <array>
#include <bit>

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
  size_t size = 0;
  cl().GetDeviceInfo(device, name, 0, nullptr, &size);
  std::vector<char> text(size + 1);
  cl().GetDeviceInfo(device, name, size, text.data(), nullptr);
  return text.data();
}

// Variants are compiled as OpenCL C 3.0.
bool has_extension(cl_device_id device, std::string_view name) {
  const std::string all = fmt::format(" {} ", device_text(device, CL_DEVICE_EXTENSIONS));
  return device_text(device, CL_DEVICE_VERSION).starts_with("OpenCL 3.") &&
         all.find(fmt::format(" {} ", name)) != std::string::npos;
}

// A size belongs to a kernel, but none is less than the largest work-group's share for each.
int least_subgroup_size(cl_device_id device) {
  constexpr cl_device_info kMaxSubgroups = 0x105C;  // Of OpenCL 2.1.
  if (!has_extension(device, "cl_khr_subgroup_shuffle")) return 0;
  const auto subgroups = device_property<cl_uint>(device, kMaxSubgroups);
  const auto threads = device_property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  return subgroups == 0 ? 0 : static_cast<int>(std::bit_floor(threads / subgroups));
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
      .subgroup_size = least_subgroup_size(device),
      .has_dots = has_extension(device, "cl_khr_integer_dot_product"),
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
