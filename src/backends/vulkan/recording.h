#pragma once

#include <string>
#include <vector>

#include "backends/vulkan/pipelines.h"

namespace minnow::gpu::vulkan {

/// All that the commands of a batch depend on, which the contents of its buffers are not.
[[nodiscard]] std::string signature_of(const Batch& batch, const Buffer& staging);

/// A command buffer that can be submitted again for any batch of its signature. It keeps no buffer
/// alive: once one has gone, no batch has that signature.
class Recording {
 public:
  /// Both outlive it.
  Recording(const Context& context, Pipelines& pipelines);

  /// Replaces the commands. `staging` holds what is sent, and after it each download.
  void record(const Batch& batch, const Buffer& staging, std::string signature);

  [[nodiscard]] const std::string& signature() const { return signature_; }
  [[nodiscard]] const VkCommandBuffer& commands() const { return commands_; }

 private:
  [[nodiscard]] VkDescriptorSet descriptor_set(size_t number);
  void record_copy(const Buffer& from, VkDeviceSize from_at, const Buffer& to, VkDeviceSize to_at,
                   VkDeviceSize bytes);

  const Context& context_;
  Pipelines& pipelines_;
  std::vector<Owned<VkDescriptorPool>> set_pools_;
  std::vector<VkDescriptorSet> sets_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = nullptr;
  std::string signature_;
};

}  // namespace minnow::gpu::vulkan
