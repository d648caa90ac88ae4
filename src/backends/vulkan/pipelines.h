#pragma once

#include <map>
#include <vector>

#include "backends/vulkan/context.h"

namespace minnow::gpu::vulkan {

/// The compiled kernels, which all have one layout, and the descriptor sets that launch them.
class Pipelines {
 public:
  /// `context` outlives it.
  Pipelines(const Context& context, const std::filesystem::path& cache_root);

  [[nodiscard]] const std::filesystem::path& cache_dir() const { return cache_dir_; }

  /// `number` counts the batch's launches, each of which needs its own descriptor set.
  void record(VkCommandBuffer commands, const Batch& batch, const Launch& launch, size_t number);

  /// Writes the driver's cache if a kernel has been compiled since the last call.
  void save();

 private:
  [[nodiscard]] Owned<VkPipeline> compile(const Kernel& kernel);
  void add_descriptor_sets();

  const Context& context_;
  std::filesystem::path cache_dir_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  size_t saved_bytes_ = 0;
  bool unsaved_ = false;
  std::map<Kernel, Owned<VkPipeline>> pipelines_;
  std::vector<Owned<VkDescriptorPool>> pools_;
  std::vector<VkDescriptorSet> sets_;
};

}  // namespace minnow::gpu::vulkan
