#include "diffusion/device.h"

#include <utility>

namespace minnow::diffusion {
Program Device::compile(Graph graph) const {
  return minnow::compile(std::move(graph), {.fuse = fuse, .targets = backend->targets()});
}

std::unique_ptr<Runner> Device::load(Program program) const {
  return backend
      ->load(std::move(program),
             {.precision = precision, .stream_weights = true, .many_rows = true})
      ->new_runner();
}

void Device::run(Runner& runner, const Pass& pass) const {
  if (on_timings) runner.profile(true);
  runner.run(pass);
  if (on_timings) on_timings(runner.profile(false));
}

}  // namespace minnow::diffusion
