#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.h"

namespace minnow::engine {

/// `name` is "cpu", "opencl" or "vulkan"; 0 threads means one for each core. One that cannot be
/// used here throws kUnsupported with the reason. `decode_threads` is as in CpuOptions.
/// On the CPU, all those of one process take turns on the same threads.
[[nodiscard]] std::shared_ptr<Backend> make_backend(std::string_view name, int threads,
                                                    int decode_threads = 0);

/// The same with threads of its own, which inherit the caller's priority, so that a render can run
/// below chats.
[[nodiscard]] std::shared_ptr<Backend> make_render_backend(std::string_view name, int threads);

/// For a back end that a file named, rather than the user: falls back to the CPU with a warning,
/// also if its only device is one that the CPU emulates.
[[nodiscard]] std::shared_ptr<Backend> make_backend_or_cpu(std::string_view name, int threads,
                                                           const Monitor& monitor,
                                                           int decode_threads = 0);

/// The names of those that work here and are not emulated, "cpu" first.
[[nodiscard]] std::vector<std::string> usable_backends();

struct DeviceListing {
  std::string backend;
  std::string name;
  std::string kind;  // "cpu", "discrete", "integrated" or "software".
  std::string driver;
  int64_t memory_bytes = 0;
  int64_t max_buffer_bytes = 0;  // 0 for the CPU.
  bool selected = false;         // Whether it is the one that its back end uses.
};

struct DeviceSurvey {
  std::vector<DeviceListing> devices;
  /// Each back end that has no device, with the reason.
  std::vector<std::pair<std::string, std::string>> unavailable;
};

/// Opens no device, and runs nothing on any.
[[nodiscard]] DeviceSurvey survey_devices();

}  // namespace minnow::engine
