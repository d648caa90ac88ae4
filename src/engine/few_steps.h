#pragma once

#include <span>
#include <string>

#include "diffusion/schedule.h"

namespace minnow::engine {

constexpr int kDefaultFastSteps = 4;

/// A published adapter that renders in a few steps, on the schedule that it was trained for.
struct FewStepAdapter {
  std::string repository;
  std::string file;
  diffusion::Schedule schedule;

  [[nodiscard]] int steps() const { return static_cast<int>(schedule.sigmas.size()); }
};

/// One for each number of steps, the fewest first.
[[nodiscard]] std::span<const FewStepAdapter> few_step_adapters();

/// Throws kInvalidArgument, with the numbers that there are, if none has that many steps.
[[nodiscard]] const FewStepAdapter& few_step_adapter(int steps);

}  // namespace minnow::engine
