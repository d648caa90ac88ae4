#include "backends/vulkan/features.h"

#include <algorithm>
#include <set>
#include <utility>

namespace minnow::gpu::vulkan {
namespace {

constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

// VkCooperativeMatrixPropertiesKHR, with the values that matter here.
struct MatrixShape {
  static constexpr int32_t kHalf = 0;
  static constexpr int32_t kFloat = 1;
  static constexpr int32_t kSubgroup = 3;

  int32_t type = 1000506001;
  void* next = nullptr;
  std::array<uint32_t, 3> sizes{};
  std::array<int32_t, 4> components{};  // Of the two factors, the addend and the result.
  VkBool32 saturates = VK_FALSE;
  int32_t scope = 0;
};

template <typename Function>
Function instance_function(VkInstance instance, const char* name) {
  return reinterpret_cast<Function>(vk().GetInstanceProcAddr(instance, name));
}

std::set<std::string> extensions_of(VkPhysicalDevice physical) {
  uint32_t count = 0;
  vk().EnumerateDeviceExtensionProperties(physical, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> all(count);
  vk().EnumerateDeviceExtensionProperties(physical, nullptr, &count, all.data());
  std::set<std::string> names;
  for (const VkExtensionProperties& extension : all) names.insert(extension.extensionName);
  return names;
}

// These two fill in one structure, whose type is set.

template <typename Properties>
Properties properties_of(const FoundDevice& device, Properties properties) {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &properties};
  instance_function<PFN_vkGetPhysicalDeviceProperties2>(
      device.instance.get(), "vkGetPhysicalDeviceProperties2")(device.physical, &all);
  return properties;
}

template <typename Features>
Features features_of(const FoundDevice& device, Features features) {
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features};
  instance_function<PFN_vkGetPhysicalDeviceFeatures2>(
      device.instance.get(), "vkGetPhysicalDeviceFeatures2")(device.physical, &all);
  return features;
}

// The device has Vulkan 1.3 and the extension.
int matrix_side(const FoundDevice& device) {
  const auto older = features_of<VkPhysicalDeviceVulkan12Features>(
      device, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES});
  const auto subgroups = features_of<VkPhysicalDeviceSubgroupSizeControlFeatures>(
      device, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES});
  const auto list =
      instance_function<VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixShape*)>(
          device.instance.get(), "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  if (list == nullptr || features_of(device, MatrixFeatures()).matrices == VK_FALSE ||
      older.shaderFloat16 == VK_FALSE || older.vulkanMemoryModel == VK_FALSE ||
      older.vulkanMemoryModelDeviceScope == VK_FALSE ||
      subgroups.computeFullSubgroups == VK_FALSE ||
      4 * device.info.matrix_threads > device.info.max_threads) {
    return 0;
  }
  uint32_t count = 0;
  list(device.physical, &count, nullptr);
  std::vector<MatrixShape> shapes(count);
  list(device.physical, &count, shapes.data());
  for (const uint32_t side : {16U, 8U}) {
    const auto suits = [side](const MatrixShape& shape) {
      using Shape = MatrixShape;
      return shape.sizes == std::array{side, side, side} && shape.scope == Shape::kSubgroup &&
             shape.components ==
                 std::array{Shape::kHalf, Shape::kHalf, Shape::kFloat, Shape::kFloat};
    };
    if (std::ranges::any_of(shapes, suits)) return static_cast<int>(side);
  }
  return 0;
}

}  // namespace

uint32_t Library::version() const {
  const auto ask = reinterpret_cast<PFN_vkEnumerateInstanceVersion>(
      GetInstanceProcAddr(nullptr, "vkEnumerateInstanceVersion"));
  uint32_t found = VK_API_VERSION_1_0;
  if (ask != nullptr) ask(&found);
  return std::min(found, VK_API_VERSION_1_3);
}

VkResult Library::CreateInstance(const VkInstanceCreateInfo* info,
                                 const VkAllocationCallbacks* allocator,
                                 VkInstance* instance) const {
  VkApplicationInfo application = *info->pApplicationInfo;
  application.apiVersion = version();
  VkInstanceCreateInfo raised = *info;
  raised.pApplicationInfo = &application;
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(find_symbol(handle, "vkCreateInstance"));
  return create(&raised, allocator, instance);
}

void find_features(FoundDevice& device) {
  VkPhysicalDeviceProperties basic{};
  vk().GetPhysicalDeviceProperties(device.physical, &basic);
  const uint32_t version = std::min(vk().version(), basic.apiVersion);
  if (version < VK_API_VERSION_1_1) return;
  const std::set<std::string> extensions = extensions_of(device.physical);
  DeviceInfo& info = device.info;
  const auto subgroups = properties_of<VkPhysicalDeviceSubgroupProperties>(
      device, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES});
  if ((subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
      (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0) {
    info.subgroup_size = static_cast<int>(subgroups.subgroupSize);
  }
  // A driver with several sizes may fill only the least of them, depending on the kernel.
  if (version >= VK_API_VERSION_1_3 ||
      extensions.contains(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    const auto sizes = properties_of<VkPhysicalDeviceSubgroupSizeControlProperties>(
        device, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES});
    info.subgroup_size = std::min(info.subgroup_size, static_cast<int>(sizes.minSubgroupSize));
  }
  if (extensions.contains(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    const auto dots = features_of<VkPhysicalDeviceShaderIntegerDotProductFeatures>(
        device, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES});
    info.has_dots = dots.shaderIntegerDotProduct == VK_TRUE;
  }
  if (version >= VK_API_VERSION_1_3 && extensions.contains(kMatrixExtension)) {
    info.matrix_threads = static_cast<int>(subgroups.subgroupSize);
    info.matrix_side = matrix_side(device);
  }
  if (info.kind != DeviceKind::kDiscrete &&
      extensions.contains(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)) {
    const auto host = properties_of<VkPhysicalDeviceExternalMemoryHostPropertiesEXT>(
        device, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT});
    device.borrowed_alignment = static_cast<int64_t>(host.minImportedHostPointerAlignment);
    info.borrows_memory = true;
  }
}

EnabledFeatures::EnabledFeatures(const DeviceInfo& device) {
  if (device.borrows_memory) extensions_.push_back(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  if (device.has_dots) {
    extensions_.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    dots_ = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
             .pNext = std::exchange(chain_, &dots_),
             .shaderIntegerDotProduct = VK_TRUE};
  }
  if (device.matrix_side == 0) return;
  extensions_.push_back(kMatrixExtension);
  of_version_12_ = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                    .pNext = std::exchange(chain_, &of_version_12_),
                    .shaderFloat16 = VK_TRUE,
                    .vulkanMemoryModel = VK_TRUE,
                    .vulkanMemoryModelDeviceScope = VK_TRUE};
  subgroups_ = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
                .pNext = std::exchange(chain_, &subgroups_),
                .computeFullSubgroups = VK_TRUE};
  matrices_ = {.next = std::exchange(chain_, &matrices_), .matrices = VK_TRUE};
}

}  // namespace minnow::gpu::vulkan
