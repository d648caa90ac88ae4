#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"

namespace minnow::api {

/// `name` is "cpu", "opencl" or "vulkan"; 0 threads means one for each core. One that cannot be
/// used here throws kUnsupported with the reason. `decode_threads` is as in CpuOptions.
[[nodiscard]] std::shared_ptr<Backend> make_backend(std::string_view name, int threads,
                                                    int decode_threads = 0);

/// For a back end that a file named, rather than the user: falls back to the CPU with a warning.
[[nodiscard]] std::shared_ptr<Backend> make_backend_or_cpu(std::string_view name, int threads,
                                                           const Monitor& monitor,
                                                           int decode_threads = 0);

/// The names of those that can be used here, "cpu" first.
[[nodiscard]] std::vector<std::string> usable_backends();

}  // namespace minnow::api
