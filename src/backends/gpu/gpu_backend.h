#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backends/gpu/driver.h"
#include "runtime/backend.h"

namespace minnow::gpu {

/// The one that is used: of the most preferred kind, the one with most memory. `devices` is not
/// empty.
[[nodiscard]] size_t best_device(std::span<const DeviceInfo> devices);

/// `threads` are the CPU's; 0 means default_thread_count(). A driver that is used for the first
/// time is tested against the CPU, throwing kUnsupported if it disagrees, and its variants are
/// timed. Only tests give the `clock`, which tells seconds.
[[nodiscard]] std::shared_ptr<Backend> make_gpu_backend(const std::shared_ptr<Driver>& driver,
                                                        int threads,
                                                        const std::function<double()>& clock = {});

}  // namespace minnow::gpu
