#include "backends/vulkan/recording.h"

namespace minnow::gpu::vulkan {
namespace {

constexpr uint32_t kSetsPerPool = 256;

// Its arguments have no padding.
template <typename... Parts>
void sign(std::string& signature, const Parts&... parts) {
  (..., signature.append(reinterpret_cast<const char*>(&parts), sizeof parts));
}

}  // namespace

std::string signature_of(const Batch& batch, const Buffer& staging) {
  std::string signature;
  signature.reserve(batch.commands.size() * sizeof(Command));
  sign(signature, staging.serial(), batch.sent.size());
  for (const Command& command : batch.commands) {
    sign(signature, command.index());
    if (const auto* launch = std::get_if<Launch>(&command)) {
      const Kernel& kernel = launch->kernel;
      signature.append(kernel.name).push_back('\0');
      sign(signature, kernel.variant, kernel.threads, launch->first_group, launch->groups,
           launch->parameters);
      for (const Buffer* buffer : batch.bindings(*launch)) sign(signature, buffer->serial());
    } else if (const auto* upload = std::get_if<Upload>(&command)) {
      sign(signature, upload->to->serial(), upload->sent_at, upload->bytes);
    } else if (const auto* download = std::get_if<Download>(&command)) {
      sign(signature, download->from->serial(), download->from_at, download->to.size());
    } else {
      const Copy& copy = std::get<Copy>(command);
      sign(signature, copy.from->serial(), copy.to->serial(), copy.bytes, copy.from_at, copy.to_at);
    }
  }
  return signature;
}

Recording::Recording(const Context& context, Pipelines& pipelines)
    : context_(context), pipelines_(pipelines) {
  const VkCommandPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = context_.queue_family};
  pool_ = MINNOW_VK_CREATE(context_, CommandPool, pool_info);
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool_.get(),
                                         .commandBufferCount = 1};
  context_.check(vk().AllocateCommandBuffers(context_.device, &info, &commands_),
                 "vkAllocateCommandBuffers");
}

VkDescriptorSet Recording::descriptor_set(size_t number) {
  if (number < sets_.size()) return sets_[number];
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kSetsPerPool * kBindings};
  const VkDescriptorPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = kSetsPerPool,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &size};
  set_pools_.push_back(MINNOW_VK_CREATE(context_, DescriptorPool, pool_info));
  const std::vector layouts(kSetsPerPool, pipelines_.set_layout());
  const VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorPool = set_pools_.back().get(),
                                         .descriptorSetCount = kSetsPerPool,
                                         .pSetLayouts = layouts.data()};
  std::array<VkDescriptorSet, kSetsPerPool> sets{};
  context_.check(vk().AllocateDescriptorSets(context_.device, &info, sets.data()),
                 "vkAllocateDescriptorSets");
  sets_.insert(sets_.end(), sets.begin(), sets.end());
  return sets_[number];
}

void Recording::record(const Batch& batch, const Buffer& staging, std::string signature) {
  signature_.clear();
  context_.check(vk().ResetCommandPool(context_.device, pool_.get(), 0), "vkResetCommandPool");
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context_.check(vk().BeginCommandBuffer(commands_, &begin), "vkBeginCommandBuffer");
  constexpr VkPipelineStageFlags kWork =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  const auto wait_before = [&](VkPipelineStageFlags stages, VkAccessFlags accesses) {
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
    vk().CmdPipelineBarrier(commands_, kWork, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
  };

  size_t launches = 0;
  int64_t received_at = std::ssize(batch.sent);
  for (const Command& command : batch.commands) {
    wait_before(kWork, kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT);
    if (const auto* launch = std::get_if<Launch>(&command)) {
      pipelines_.record(commands_, batch, *launch, descriptor_set(launches++));
    } else if (const auto* upload = std::get_if<Upload>(&command)) {
      record_copy(staging, upload->sent_at, *upload->to, 0, upload->bytes);
    } else if (const auto* download = std::get_if<Download>(&command)) {
      record_copy(*download->from, download->from_at, staging, received_at,
                  std::ssize(download->to));
      received_at += std::ssize(download->to);
    } else {
      const Copy& copy = std::get<Copy>(command);
      record_copy(*copy.from, copy.from_at, *copy.to, copy.to_at, copy.bytes);
    }
  }
  wait_before(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  context_.check(vk().EndCommandBuffer(commands_), "vkEndCommandBuffer");
  signature_ = std::move(signature);
}

void Recording::record_copy(const Buffer& from, VkDeviceSize from_at, const Buffer& to,
                            VkDeviceSize to_at, VkDeviceSize bytes) {
  const VkBufferCopy region{from_at, to_at, bytes};
  vk().CmdCopyBuffer(commands_, VulkanBuffer::handle_of(from), VulkanBuffer::handle_of(to), 1,
                     &region);
}

}  // namespace minnow::gpu::vulkan
