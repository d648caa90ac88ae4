#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/steps/weight_groups.h"
#include "runtime/backend.h"

namespace minnow::gpu {

/// Collects the weights of a program's steps, and then puts them all on the device.
class WeightLoader {
 public:
  /// Both outlive it.
  WeightLoader(Device& device, const LoadOptions& options) : device_(device), options_(options) {}

  /// The group's op outlives the result, which may be used once load() has returned.
  [[nodiscard]] std::shared_ptr<const Weights> add(WeightGroup group);

  /// They come from a file of the cache, which is written if need be. A device that shares the
  /// host's memory may use that file's pages as they are. Streamed weights wait for a pass.
  void load(LaunchList& list);

 private:
  Device& device_;
  const LoadOptions& options_;
  std::vector<std::shared_ptr<Weights>> all_;
};

}  // namespace minnow::gpu
