#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <atomic>
#include <memory>
#include <vector>

#include "backends/gpu/driver_support.h"

namespace minnow::gpu::vulkan {

/// The system's Vulkan functions: all of version 1.0, which its loader exports.
struct Library {
  void* handle = open_library(os::Library::kVulkan);

#define MINNOW_VK(name) \
  PFN_vk##name name = reinterpret_cast<PFN_vk##name>(find_symbol(handle, "vk" #name))
  MINNOW_VK(AllocateCommandBuffers);
  MINNOW_VK(AllocateDescriptorSets);
  MINNOW_VK(AllocateMemory);
  MINNOW_VK(BeginCommandBuffer);
  MINNOW_VK(BindBufferMemory);
  MINNOW_VK(CmdBindDescriptorSets);
  MINNOW_VK(CmdBindPipeline);
  MINNOW_VK(CmdCopyBuffer);
  MINNOW_VK(CmdDispatch);
  MINNOW_VK(CmdPipelineBarrier);
  MINNOW_VK(CmdPushConstants);
  MINNOW_VK(CreateBuffer);
  MINNOW_VK(CreateCommandPool);
  MINNOW_VK(CreateComputePipelines);
  MINNOW_VK(CreateDescriptorPool);
  MINNOW_VK(CreateDescriptorSetLayout);
  MINNOW_VK(CreateDevice);
  MINNOW_VK(CreatePipelineCache);
  MINNOW_VK(CreatePipelineLayout);
  MINNOW_VK(CreateShaderModule);
  MINNOW_VK(DestroyBuffer);
  MINNOW_VK(DestroyCommandPool);
  MINNOW_VK(DestroyDescriptorPool);
  MINNOW_VK(DestroyDescriptorSetLayout);
  MINNOW_VK(DestroyDevice);
  MINNOW_VK(DestroyInstance);
  MINNOW_VK(DestroyPipeline);
  MINNOW_VK(DestroyPipelineCache);
  MINNOW_VK(DestroyPipelineLayout);
  MINNOW_VK(DestroyShaderModule);
  MINNOW_VK(EndCommandBuffer);
  MINNOW_VK(EnumerateDeviceExtensionProperties);
  MINNOW_VK(EnumeratePhysicalDevices);
  MINNOW_VK(FreeMemory);
  MINNOW_VK(GetBufferMemoryRequirements);
  MINNOW_VK(GetDeviceProcAddr);
  MINNOW_VK(GetDeviceQueue);
  MINNOW_VK(GetInstanceProcAddr);
  MINNOW_VK(GetPhysicalDeviceMemoryProperties);
  MINNOW_VK(GetPhysicalDeviceProperties);
  MINNOW_VK(GetPhysicalDeviceQueueFamilyProperties);
  MINNOW_VK(GetPipelineCacheData);
  MINNOW_VK(MapMemory);
  MINNOW_VK(QueueSubmit);
  MINNOW_VK(QueueWaitIdle);
  MINNOW_VK(ResetCommandPool);
  MINNOW_VK(UpdateDescriptorSets);
#undef MINNOW_VK

  /// The newest version that both the loader and the variants know.
  [[nodiscard]] uint32_t version() const;
  /// As vkCreateInstance, but it raises the version that `info` asks for to version().
  VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                          VkInstance* instance) const;
};

/// Throws kUnsupported if there is none. Only tests change it.
[[nodiscard]] Library& vk();

struct FoundDevice {
  std::shared_ptr<VkInstance_T> instance;
  VkPhysicalDevice physical = nullptr;
  uint32_t queue_family = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t max_allocations = 0;
  int64_t borrowed_alignment = 0;  // Of the address and the size of borrowed memory.
  DeviceInfo info;
};

/// Those that can run the kernels; throws kUnsupported if there is none.
[[nodiscard]] std::vector<FoundDevice> find_devices();

/// An open device. Whatever is made on it keeps it alive.
struct Context : FoundDevice {
  explicit Context(FoundDevice found);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Throws unless `result` is VK_SUCCESS.
  void check(VkResult result, const char* call) const;

  VkDevice device = nullptr;
  VkQueue queue = nullptr;
  std::atomic<uint32_t> allocations = 0;
};

/// An object of a device that outlives it.
template <typename Handle>
class Owned {
 public:
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(const Context& context, Handle handle, Destroy destroy)
      : device_(context.device), handle_(handle), destroy_(destroy) {}
  template <typename Create, typename Info>
  Owned(const Context& context, Create create, const Info& info, Destroy destroy, const char* call)
      : device_(context.device), destroy_(destroy) {
    context.check(create(device_, &info, nullptr, &handle_), call);
  }
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (destroy_ != nullptr) destroy_(device_, handle_, nullptr);
  }

  [[nodiscard]] const Handle& get() const { return handle_; }

 private:
  VkDevice device_ = nullptr;
  Handle handle_{};
  Destroy destroy_ = nullptr;
};

/// Calls vkCreate`Type`, and later vkDestroy`Type`.
#define MINNOW_VK_CREATE(context, Type, info) \
  Owned<Vk##Type>(context, vk().Create##Type, info, vk().Destroy##Type, "vkCreate" #Type)

/// On the device, or if `staging` where the host can read and write it.
class VulkanBuffer final : public Buffer {
 public:
  VulkanBuffer(std::shared_ptr<Context> context, int64_t bytes, bool staging);
  /// On the device, in the memory of `bytes`, which `lender` keeps.
  VulkanBuffer(std::shared_ptr<Context> context, std::span<const std::byte> bytes,
               std::shared_ptr<const void> lender);
  ~VulkanBuffer() override { --context_->allocations; }

  [[nodiscard]] static VkBuffer handle_of(const Buffer& buffer) {
    return static_cast<const VulkanBuffer&>(buffer).buffer_.get();
  }
  [[nodiscard]] std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }

 private:
  /// `next` extends the buffer's description.
  [[nodiscard]] VkMemoryRequirements create(const void* next);
  void bind(const VkMemoryAllocateInfo& allocation);

  std::shared_ptr<Context> context_;
  std::shared_ptr<const void> lender_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  void* mapped_ = nullptr;
};

}  // namespace minnow::gpu::vulkan
