#include "backends/vulkan/portability.h"

#include <algorithm>
#include <string_view>
#include <vector>

namespace minnow::gpu::vulkan {
namespace {

/// Adds `name` to the extensions of `info` if `list` gives it. `names` then holds them all.
template <typename Info, typename List>
bool add_if_offered(Info& info, std::vector<const char*>& names, const char* name,
                    const List& list) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<VkExtensionProperties> offered(count);
  list(&count, offered.data());
  const auto is_it = [&](std::string_view other) { return other == name; };
  if (std::ranges::none_of(offered, is_it, &VkExtensionProperties::extensionName)) return false;
  names = std::vector<const char*>(info.ppEnabledExtensionNames,
                                   info.ppEnabledExtensionNames + info.enabledExtensionCount);
  if (std::ranges::none_of(names, is_it)) names.push_back(name);
  info.enabledExtensionCount = static_cast<uint32_t>(names.size());
  info.ppEnabledExtensionNames = names.data();
  return true;
}

}  // namespace

VkResult create_instance(VkInstanceCreateInfo info, VkInstance& instance) {
  const auto enumerate = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      find_symbol(vk().handle, "vkEnumerateInstanceExtensionProperties"));
  const auto list = [&](auto... results) { enumerate(nullptr, results...); };
  std::vector<const char*> names;
  if (add_if_offered(info, names, "VK_KHR_portability_enumeration", list)) {
    info.flags |= VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
  // The devices' extension depends on this one.
  add_if_offered(info, names, "VK_KHR_get_physical_device_properties2", list);
  return vk().CreateInstance(&info, nullptr, &instance);
}

VkResult create_device(VkPhysicalDevice physical, VkDeviceCreateInfo info, VkDevice& device) {
  const auto enumerate = reinterpret_cast<PFN_vkEnumerateDeviceExtensionProperties>(
      find_symbol(vk().handle, "vkEnumerateDeviceExtensionProperties"));
  std::vector<const char*> names;
  add_if_offered(info, names, "VK_KHR_portability_subset",
                 [&](auto... results) { enumerate(physical, nullptr, results...); });
  return vk().CreateDevice(physical, &info, nullptr, &device);
}

}  // namespace minnow::gpu::vulkan
