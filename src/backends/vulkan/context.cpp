#include "backends/vulkan/context.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/vulkan/features.h"
#include "backends/vulkan/portability.h"

namespace minnow::gpu::vulkan {
namespace {

constexpr uint32_t kMostListed = 32;

std::optional<uint32_t> compute_family(VkPhysicalDevice physical) {
  std::array<VkQueueFamilyProperties, kMostListed> families{};
  uint32_t count = kMostListed;
  vk().GetPhysicalDeviceQueueFamilyProperties(physical, &count, families.data());
  for (uint32_t family = 0; family < count; ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return family;
  }
  return {};
}

int64_t largest_local_heap(const VkPhysicalDeviceMemoryProperties& memory) {
  VkDeviceSize largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max(largest, heap.size);
  }
  return static_cast<int64_t>(largest);
}

std::optional<FoundDevice> describe(VkPhysicalDevice physical) {
  VkPhysicalDeviceProperties properties{};
  vk().GetPhysicalDeviceProperties(physical, &properties);
  const VkPhysicalDeviceLimits& limits = properties.limits;
  const std::optional<uint32_t> family = compute_family(physical);
  if (!family || limits.maxPerStageDescriptorStorageBuffers < kBindings) return {};

  FoundDevice found{.physical = physical,
                    .queue_family = *family,
                    .max_allocations = limits.maxMemoryAllocationCount};
  vk().GetPhysicalDeviceMemoryProperties(physical, &found.memory);
  const VkPhysicalDeviceType type = properties.deviceType;
  found.info = {.backend = "vulkan",
                .name = properties.deviceName,
                .driver = fmt::format("{:#x}, Vulkan {}.{}.{}", properties.driverVersion,
                                      VK_VERSION_MAJOR(properties.apiVersion),
                                      VK_VERSION_MINOR(properties.apiVersion),
                                      VK_VERSION_PATCH(properties.apiVersion)),
                .kind = type == VK_PHYSICAL_DEVICE_TYPE_CPU            ? DeviceKind::kSoftware
                        : type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? DeviceKind::kDiscrete
                                                                       : DeviceKind::kIntegrated,
                .memory_bytes = largest_local_heap(found.memory),
                .max_buffer_bytes = limits.maxStorageBufferRange,
                .max_threads = static_cast<int>(std::min(limits.maxComputeWorkGroupInvocations,
                                                         limits.maxComputeWorkGroupSize[0])),
                .shared_bytes = static_cast<int>(limits.maxComputeSharedMemorySize)};
  return found;
}

std::optional<uint32_t> memory_type(const VkPhysicalDeviceMemoryProperties& memory,
                                    uint32_t allowed, VkMemoryPropertyFlags wanted) {
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((allowed >> type & 1U) != 0 &&
        (memory.memoryTypes[type].propertyFlags & wanted) == wanted) {
      return type;
    }
  }
  return {};
}

}  // namespace

Library& vk() {
  static Library library;
  return library;
}

std::vector<FoundDevice> find_devices() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Minnow",
                                      .apiVersion = VK_API_VERSION_1_0};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  VkInstance handle = nullptr;
  if (const VkResult result = create_instance(info, handle); result != VK_SUCCESS) {
    throw Error(ErrorCode::kUnsupported, "no Vulkan driver starts (error {})",
                static_cast<int>(result));
  }
  const std::shared_ptr<VkInstance_T> instance(
      handle, [](VkInstance made) { vk().DestroyInstance(made, nullptr); });

  uint32_t count = 0;
  vk().EnumeratePhysicalDevices(handle, &count, nullptr);
  std::vector<VkPhysicalDevice> all(count);
  if (count > 0 && vk().EnumeratePhysicalDevices(handle, &count, all.data()) < 0) count = 0;
  std::vector<FoundDevice> found;
  for (VkPhysicalDevice physical : std::span(all).first(count)) {
    if (std::optional<FoundDevice> device = describe(physical)) {
      found.emplace_back(std::move(*device)).instance = instance;
      find_features(found.back());
    }
  }
  if (found.empty())
    throw Error(ErrorCode::kUnsupported, "no Vulkan driver offers a suitable device");
  return found;
}

Context::Context(FoundDevice found) : FoundDevice(std::move(found)) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue_info{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
  const EnabledFeatures features(info);
  const VkDeviceCreateInfo device_info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = features.chain(),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue_info,
      .enabledExtensionCount = static_cast<uint32_t>(features.extensions().size()),
      .ppEnabledExtensionNames = features.extensions().data()};
  check(create_device(physical, device_info, device), "vkCreateDevice");
  vk().GetDeviceQueue(device, queue_family, 0, &queue);
}

Context::~Context() { vk().DestroyDevice(device, nullptr); }

void Context::check(VkResult result, const char* call) const {
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    throw out_of_memory(info, call);
  }
  if (result != VK_SUCCESS) throw device_failure(info, call, result);
}

VkMemoryRequirements VulkanBuffer::create(const void* next) {
  Context& on = *context_;
  // Past this limit a driver's behaviour is undefined.
  if (on.allocations >= on.max_allocations) throw out_of_memory(on.info, "too many buffers");
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .pNext = next,
                                .size = static_cast<VkDeviceSize>(bytes()),
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  buffer_ = MINNOW_VK_CREATE(on, Buffer, info);
  VkMemoryRequirements needs{};
  vk().GetBufferMemoryRequirements(on.device, buffer_.get(), &needs);
  return needs;
}

void VulkanBuffer::bind(const VkMemoryAllocateInfo& allocation) {
  Context& on = *context_;
  memory_ = {on, vk().AllocateMemory, allocation, vk().FreeMemory, "vkAllocateMemory"};
  on.check(vk().BindBufferMemory(on.device, buffer_.get(), memory_.get(), 0), "vkBindBufferMemory");
}

VulkanBuffer::VulkanBuffer(std::shared_ptr<Context> context, std::span<const std::byte> bytes,
                           std::shared_ptr<const void> lender)
    : Buffer(std::ssize(bytes)), context_(std::move(context)), lender_(std::move(lender)) {
  Context& on = *context_;
  constexpr auto kHandle = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
  const VkExternalMemoryBufferCreateInfo external{
      .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = kHandle};
  const VkMemoryRequirements needs = create(&external);
  const auto describe_memory = reinterpret_cast<PFN_vkGetMemoryHostPointerPropertiesEXT>(
      vk().GetDeviceProcAddr(on.device, "vkGetMemoryHostPointerPropertiesEXT"));
  VkMemoryHostPointerPropertiesEXT host{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
  on.check(describe_memory(on.device, kHandle, bytes.data(), &host),
           "vkGetMemoryHostPointerPropertiesEXT");
  const auto type = memory_type(on.memory, needs.memoryTypeBits & host.memoryTypeBits, 0);
  if (!type || needs.size > bytes.size()) throw out_of_memory(on.info, "borrowing memory");
  const VkImportMemoryHostPointerInfoEXT imported{
      .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
      .handleType = kHandle,
      .pHostPointer = const_cast<std::byte*>(bytes.data())};
  bind({VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &imported, bytes.size(), *type});
  ++on.allocations;
}

VulkanBuffer::VulkanBuffer(std::shared_ptr<Context> context, int64_t bytes, bool staging)
    : Buffer(bytes), context_(std::move(context)) {
  Context& on = *context_;
  const VkMemoryRequirements needs = create(nullptr);
  // Vulkan promises a type with the required flags.
  const VkMemoryPropertyFlags required =
      staging ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
              : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  const VkMemoryPropertyFlags preferred =
      required | (staging ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0);
  const VkMemoryAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
      .allocationSize = needs.size,
      .memoryTypeIndex =
          memory_type(on.memory, needs.memoryTypeBits, preferred)
              .value_or(memory_type(on.memory, needs.memoryTypeBits, required).value_or(0))};
  bind(allocation);
  if (staging) {
    on.check(vk().MapMemory(on.device, memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped_),
             "vkMapMemory");
  }
  ++on.allocations;
}

}  // namespace minnow::gpu::vulkan
