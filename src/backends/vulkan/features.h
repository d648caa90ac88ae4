#pragma once

#include <vector>

#include "backends/vulkan/context.h"

// What the variants need beyond Vulkan 1.0.

namespace minnow::gpu::vulkan {

/// Fills in the features that the device has.
void find_features(FoundDevice& device);

/// VkPhysicalDeviceCooperativeMatrixFeaturesKHR, which Debian 12's headers lack.
struct MatrixFeatures {
  int32_t type = 1000506000;
  void* next = nullptr;
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

/// What to ask for when a device is opened, so that it has the features that were found.
class EnabledFeatures {
 public:
  explicit EnabledFeatures(const DeviceInfo& device);
  EnabledFeatures(const EnabledFeatures&) = delete;
  EnabledFeatures& operator=(const EnabledFeatures&) = delete;

  [[nodiscard]] const void* chain() const { return chain_; }
  [[nodiscard]] const std::vector<const char*>& extensions() const { return extensions_; }

 private:
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots_{};
  VkPhysicalDeviceVulkan12Features of_version_12_{};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups_{};
  MatrixFeatures matrices_;
  void* chain_ = nullptr;
  std::vector<const char*> extensions_;
};

}  // namespace minnow::gpu::vulkan
