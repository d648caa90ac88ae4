#include "backends/vulkan/vulkan_driver.h"

#include "base/error.h"

namespace minnow::gpu {

Api vulkan_api() {
  return {"vulkan", []() -> std::vector<DeviceInfo> {
            throw Error(ErrorCode::kUnsupported,
                        "Minnow was built without glslc or the Vulkan headers");
          }};
}

}  // namespace minnow::gpu
