#include "backends/opencl/opencl_driver.h"

#include "base/error.h"

namespace minnow::gpu {

Api opencl_api() {
  return {"opencl", []() -> std::vector<DeviceInfo> {
            throw Error(ErrorCode::kUnsupported, "Minnow was built without the OpenCL headers");
          }};
}

}  // namespace minnow::gpu
