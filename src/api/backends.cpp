#include "api/backends.h"

#include "backends/cpu/cpu_backend.h"

namespace minnow::api {

std::shared_ptr<Backend> make_backend(std::string_view name, int threads, int decode_threads) {
  if (name == "cpu")
    return make_cpu_backend({.threads = threads, .decode_threads = decode_threads});
  throw Error(ErrorCode::kUnsupported, "this build of Minnow has no {} back end, only cpu", name);
}

std::shared_ptr<Backend> make_backend_or_cpu(std::string_view name, int threads,
                                             const Monitor& monitor, int decode_threads) {
  try {
    return make_backend(name, threads, decode_threads);
  } catch (const Error& error) {
    if (name == "cpu") throw;
    monitor.warn(fmt::format("{}; running on the CPU", error.what()));
    return make_backend("cpu", threads);
  }
}

std::vector<std::string> usable_backends() {
  std::vector<std::string> names = {"cpu"};
  for (const char* name : {"opencl", "vulkan"}) {
    try {
      names.push_back(make_backend(name, 1)->name());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) throw;
    }
  }
  return names;
}

}  // namespace minnow::api
