#include "api/backends.h"

#include "backends/cpu/cpu_backend.h"

namespace minnow::api {

std::shared_ptr<Backend> make_backend(std::string_view name, int threads) {
  if (name == "cpu") return make_cpu_backend({.threads = threads});
  throw Error(ErrorCode::kUnsupported, "this build of Minnow has no {} back end, only cpu", name);
}

std::shared_ptr<Backend> make_backend_or_cpu(std::string_view name, int threads,
                                             const Monitor& monitor) {
  try {
    return make_backend(name, threads);
  } catch (const Error& error) {
    if (name == "cpu") throw;
    monitor.warn(fmt::format("{}; running on the CPU", error.what()));
    return make_backend("cpu", threads);
  }
}

}  // namespace minnow::api
