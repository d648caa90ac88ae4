#include "backends/vulkan/vulkan_driver.h"

#include <algorithm>
#include <cstring>

#include "backends/vulkan/pipelines.h"

namespace minnow::gpu::vulkan {
namespace {

constexpr int64_t kLeastStaging = 1 << 20;

// Staging memory holds what is sent, and after it each download.
int64_t staging_bytes(const Batch& batch) {
  int64_t bytes = std::ssize(batch.sent);
  for (const Command& command : batch.commands) {
    if (const auto* download = std::get_if<Download>(&command)) bytes += std::ssize(download->to);
  }
  return std::max(bytes, kLeastStaging);
}

class VulkanDriver final : public Driver {
 public:
  VulkanDriver(FoundDevice device, const std::filesystem::path& cache_root)
      : context_(std::make_shared<Context>(std::move(device))), pipelines_(*context_, cache_root) {
    const VkCommandPoolCreateInfo pool_info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .queueFamilyIndex = context_->queue_family};
    pool_ = MINNOW_VK_CREATE(*context_, CommandPool, pool_info);
    const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool_.get(),
                                           .commandBufferCount = 1};
    context_->check(vk().AllocateCommandBuffers(context_->device, &info, &commands_),
                    "vkAllocateCommandBuffers");
  }

  [[nodiscard]] const DeviceInfo& info() const override { return context_->info; }
  [[nodiscard]] const std::filesystem::path& cache_dir() const override {
    return pipelines_.cache_dir();
  }

  [[nodiscard]] BufferPtr allocate(int64_t bytes) override {
    return std::make_shared<VulkanBuffer>(context_, bytes, false);
  }

  void run(const Batch& batch) override {
    size_staging(staging_bytes(batch));
    std::ranges::copy(batch.sent, staging_->mapped());
    record(batch);
    const VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                  .commandBufferCount = 1,
                                  .pCommandBuffers = &commands_};
    context_->check(vk().QueueSubmit(context_->queue, 1, &submission, {}), "vkQueueSubmit");
    context_->check(vk().QueueWaitIdle(context_->queue), "vkQueueWaitIdle");

    const std::byte* received = staging_->mapped() + batch.sent.size();
    for (const Command& command : batch.commands) {
      if (const auto* download = std::get_if<Download>(&command)) {
        std::memcpy(download->to.data(), received, download->to.size());
        received += download->to.size();
      }
    }
    pipelines_.save();
  }

 private:
  // It also shrinks, so that the room that uploading weights took is given back.
  void size_staging(int64_t bytes) {
    if (staging_ && bytes <= staging_->bytes() && staging_->bytes() <= 16 * bytes) return;
    staging_.reset();
    staging_ = std::make_unique<VulkanBuffer>(context_, bytes, true);
  }

  void record(const Batch& batch) {
    context_->check(vk().ResetCommandPool(context_->device, pool_.get(), 0), "vkResetCommandPool");
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    context_->check(vk().BeginCommandBuffer(commands_, &begin), "vkBeginCommandBuffer");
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
        pipelines_.record(commands_, batch, *launch, launches++);
      } else if (const auto* upload = std::get_if<Upload>(&command)) {
        record_copy(*staging_, upload->sent_at, *upload->to, 0, upload->bytes);
      } else if (const auto* download = std::get_if<Download>(&command)) {
        record_copy(*download->from, 0, *staging_, received_at, std::ssize(download->to));
        received_at += std::ssize(download->to);
      } else {
        const Copy& copy = std::get<Copy>(command);
        record_copy(*copy.from, 0, *copy.to, 0, copy.bytes);
      }
    }
    wait_before(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    context_->check(vk().EndCommandBuffer(commands_), "vkEndCommandBuffer");
  }

  void record_copy(const Buffer& from, VkDeviceSize from_at, const Buffer& to, VkDeviceSize to_at,
                   VkDeviceSize bytes) {
    const VkBufferCopy region{from_at, to_at, bytes};
    vk().CmdCopyBuffer(commands_, VulkanBuffer::handle_of(from), VulkanBuffer::handle_of(to), 1,
                       &region);
  }

  std::shared_ptr<Context> context_;
  Pipelines pipelines_;
  std::unique_ptr<VulkanBuffer> staging_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = nullptr;
};

}  // namespace
}  // namespace minnow::gpu::vulkan

namespace minnow::gpu {

Api vulkan_api() {
  return {"vulkan", [] { return infos_of(vulkan::find_devices()); },
          [](size_t device, const std::filesystem::path& cache_root) -> std::shared_ptr<Driver> {
            return std::make_shared<vulkan::VulkanDriver>(vulkan::find_devices().at(device),
                                                          cache_root);
          }};
}

}  // namespace minnow::gpu
