#include "backends/vulkan/vulkan_driver.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "backends/vulkan/recording.h"

namespace minnow::gpu::vulkan {
namespace {

constexpr int64_t kLeastStaging = 1 << 20;
// Enough for a model and its drafter, at a few numbers of rows.
constexpr size_t kMostRecordings = 8;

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
      : context_(std::make_shared<Context>(std::move(device))), pipelines_(*context_, cache_root) {}

  [[nodiscard]] const DeviceInfo& info() const override { return context_->info; }
  [[nodiscard]] const std::filesystem::path& cache_dir() const override {
    return pipelines_.cache_dir();
  }

  [[nodiscard]] BufferPtr allocate(int64_t bytes) override {
    return std::make_shared<VulkanBuffer>(context_, bytes, false);
  }

  [[nodiscard]] BufferPtr borrow(std::span<const std::byte> bytes,
                                 std::shared_ptr<const void> owner) override {
    const auto alignment = static_cast<uintptr_t>(context_->borrowed_alignment);
    if (alignment == 0 ||
        (reinterpret_cast<uintptr_t>(bytes.data()) | bytes.size()) % alignment != 0) {
      return nullptr;
    }
    try {
      return std::make_shared<VulkanBuffer>(context_, bytes, std::move(owner));
    } catch (const Error&) {
      return nullptr;
    }
  }

  // Vulkan has every kernel allow the device's limit.
  [[nodiscard]] bool allows(const Kernel& /*kernel*/) override { return true; }

  void run(const Batch& batch) override {
    size_staging(staging_bytes(batch));
    std::ranges::copy(batch.sent, staging_->mapped());
    const VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                  .commandBufferCount = 1,
                                  .pCommandBuffers = &recording_of(batch).commands()};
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

  // One token's batch differs from the next one's only in the bytes that it sends.
  const Recording& recording_of(const Batch& batch) {
    std::string signature = signature_of(batch, *staging_);
    auto found = std::ranges::find(recordings_, signature, &Recording::signature);
    if (found == recordings_.end()) {
      if (recordings_.size() < kMostRecordings) recordings_.emplace_back(*context_, pipelines_);
      found = std::prev(recordings_.end());
      found->record(batch, *staging_, std::move(signature));
    }
    recordings_.splice(recordings_.begin(), recordings_, found);
    return *found;
  }

  std::shared_ptr<Context> context_;
  Pipelines pipelines_;
  std::unique_ptr<VulkanBuffer> staging_;
  std::list<Recording> recordings_;  // The latest used comes first.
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
