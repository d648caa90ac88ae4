#include "engine/backends.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/gpu_backend.h"
#include "backends/opencl/opencl_driver.h"
#include "backends/vulkan/vulkan_driver.h"
#include "base/cpu_features.h"
#include "base/environment.h"
#include "base/memory.h"

namespace minnow::engine {
namespace {

std::array<gpu::Api, 2> gpu_apis() { return {gpu::opencl_api(), gpu::vulkan_api()}; }

std::shared_ptr<Backend> open_gpu(std::string_view name, int threads, bool accepts_software) {
  const auto apis = gpu_apis();
  const auto api = std::ranges::find(apis, name, &gpu::Api::name);
  if (api == apis.end()) {
    throw Error(ErrorCode::kUnsupported, "there is no {} back end, only cpu, opencl and vulkan",
                name);
  }
  try {
    const std::vector<gpu::DeviceInfo> devices = api->list_devices();
    const size_t best = gpu::best_device(devices);
    if (!accepts_software && devices[best].kind == gpu::DeviceKind::kSoftware) {
      throw Error(ErrorCode::kUnsupported, "{} only emulates a GPU", devices[best].name);
    }
    const std::filesystem::path home = minnow_home();
    return gpu::make_gpu_backend(api->open(best, home.empty() ? home : home / "gpu"), threads);
  } catch (const Error& error) {
    throw Error(ErrorCode::kUnsupported, "the {} back end cannot be used: {}", name, error.what());
  }
}

const char* name_of(gpu::DeviceKind kind) {
  switch (kind) {
    case gpu::DeviceKind::kDiscrete: return "discrete";
    case gpu::DeviceKind::kIntegrated: return "integrated";
    default: return "software";
  }
}

}  // namespace

std::shared_ptr<Backend> make_backend(std::string_view name, int threads, int decode_threads) {
  if (name != "cpu") return open_gpu(name, threads, true);
  // Models that are each given half of the cores, or fewer, are meant to run side by side.
  const bool shares = threads == 0 || 2 * threads > default_thread_count();
  return make_cpu_backend(
      {.threads = threads, .decode_threads = decode_threads, .shares_threads = shares});
}

std::shared_ptr<Backend> make_render_backend(std::string_view name, int threads) {
  if (name != "cpu") return open_gpu(name, threads, true);
  return make_cpu_backend({.threads = threads});
}

std::shared_ptr<Backend> make_backend_or_cpu(std::string_view name, int threads,
                                             const Monitor& monitor, int decode_threads) {
  try {
    if (name != "cpu") return open_gpu(name, threads, false);
  } catch (const Error& error) {
    monitor.warn(fmt::format("{}; running on the CPU", error.what()));
  }
  return make_backend("cpu", threads, decode_threads);
}

std::vector<std::string> usable_backends() {
  std::vector<std::string> names = {"cpu"};
  for (const gpu::Api& api : gpu_apis()) {
    try {
      names.push_back(open_gpu(api.name, 1, false)->name());
    } catch (const Error&) {
      continue;
    }
  }
  return names;
}

DeviceSurvey survey_devices() {
  DeviceSurvey survey;
  survey.devices.push_back({.backend = "cpu",
                            .name = make_backend("cpu", 1)->device(),
                            .kind = "cpu",
                            .memory_bytes = available_memory(),
                            .selected = true});
  for (const gpu::Api& api : gpu_apis()) {
    try {
      const std::vector<gpu::DeviceInfo> devices = api.list_devices();
      for (const gpu::DeviceInfo& device : devices) {
        survey.devices.push_back({device.backend, device.name, name_of(device.kind), device.driver,
                                  device.memory_bytes, device.max_buffer_bytes,
                                  &device == &devices[gpu::best_device(devices)]});
      }
    } catch (const Error& error) {
      survey.unavailable.emplace_back(api.name, error.what());
    }
  }
  return survey;
}

}  // namespace minnow::engine
