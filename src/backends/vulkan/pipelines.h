#pragma once

#include <map>

#include "backends/vulkan/context.h"

namespace minnow::gpu::vulkan {

/// The compiled kernels, which all have one layout.
class Pipelines {
 public:
  /// `context` outlives it.
  Pipelines(const Context& context, const std::filesystem::path& cache_root);

  [[nodiscard]] const std::filesystem::path& cache_dir() const { return cache_dir_; }

  [[nodiscard]] VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

  /// `set` serves no other launch.
  void record(VkCommandBuffer commands, const Batch& batch, const Launch& launch,
              VkDescriptorSet set);

  /// Writes the driver's cache if a kernel has been compiled since the last call.
  void save();

 private:
  [[nodiscard]] Owned<VkPipeline> compile(const Kernel& kernel);

  const Context& context_;
  std::filesystem::path cache_dir_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  size_t saved_bytes_ = 0;
  bool unsaved_ = false;
  std::map<Kernel, Owned<VkPipeline>> pipelines_;
};

}  // namespace minnow::gpu::vulkan
