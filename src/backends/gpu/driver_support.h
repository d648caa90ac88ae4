#pragma once

#include <optional>

#include "backends/gpu/driver.h"
#include "base/error.h"
#include "base/os/library.h"

// What both drivers need.

namespace minnow::gpu {

/// Throws kUnsupported if it cannot be loaded. It is never unloaded, because
/// vendors' drivers leave threads running.
[[nodiscard]] void* open_library(os::Library which);
/// Throws kUnsupported if it is absent.
[[nodiscard]] void* find_symbol(void* library, const char* name);

/// The `info` of each.
template <typename Found>
[[nodiscard]] std::vector<DeviceInfo> infos_of(const std::vector<Found>& devices) {
  std::vector<DeviceInfo> infos;
  infos.reserve(devices.size());
  for (const Found& device : devices) infos.push_back(device.info);
  return infos;
}

[[nodiscard]] Error out_of_memory(const DeviceInfo& device, std::string_view call);
[[nodiscard]] Error device_failure(const DeviceInfo& device, std::string_view call, int code);

/// A folder of `root` for one device, driver version and hash of the kernels.
[[nodiscard]] std::filesystem::path cache_folder(const std::filesystem::path& root,
                                                 const DeviceInfo& device, uint64_t kernels);

/// Nothing if the entry is absent, damaged or of another version.
[[nodiscard]] std::optional<std::string> read_cached(const std::filesystem::path& folder,
                                                     std::string_view name);
/// Does nothing if the folder is empty or cannot be written: the entry only saves time.
void write_cached(const std::filesystem::path& folder, std::string_view name,
                  std::string_view contents);

}  // namespace minnow::gpu
