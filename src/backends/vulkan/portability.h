#pragma once

#include "backends/vulkan/context.h"

// MoltenVK lacks a few of Vulkan's features, none of which the kernels use. The loader hides such a
// driver unless it is asked for, and its devices must be told that their user knows.

namespace minnow::gpu::vulkan {

/// vkCreateInstance and vkCreateDevice, with the extensions for that added where they exist.
[[nodiscard]] VkResult create_instance(VkInstanceCreateInfo info, VkInstance& instance);
[[nodiscard]] VkResult create_device(VkPhysicalDevice physical, VkDeviceCreateInfo info,
                                     VkDevice& device);

}  // namespace minnow::gpu::vulkan
