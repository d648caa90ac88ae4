#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/backend.h"

namespace minnow::diffusion {

/// Where and how the networks run.
struct Device {
  std::shared_ptr<Backend> backend;
  Precision precision = Precision::kLow;
  bool fuse = true;  // Without it every op runs plainly, on all rows and on the whole picture.
  /// If set, it is given the time in each kind of op after every pass.
  std::function<void(const std::vector<StepTiming>&)> on_timings;

  /// The same device at high precision, for the prompt: its few rows run once, and every step
  /// inherits their errors.
  [[nodiscard]] Device exact() const { return {backend, Precision::kHigh, fuse, on_timings}; }

  [[nodiscard]] Program compile(Graph graph) const;
  /// The weights stay in their file's mapping, and the runner is all that keeps them loaded.
  [[nodiscard]] std::unique_ptr<Runner> load(Program program) const;
  void run(Runner& runner, const Pass& pass) const;
};

}  // namespace minnow::diffusion
