#pragma once

#include <cstdint>

#include "runtime/backend.h"

namespace minnow {

/// The bytes that a program's matrices take on a device, which may be more than in their file.
struct DeviceWeights {
  int64_t dense = 0;    // All but the experts'.
  int64_t experts = 0;  // 0 if they stay on the host.
};

/// A back end that keeps weights and states in a device's memory.
class DeviceBackend : public Backend {
 public:
  /// Null for the CPU.
  [[nodiscard]] static const DeviceBackend* of(const Backend& backend) {
    return dynamic_cast<const DeviceBackend*>(&backend);
  }

  /// What load() would put there. It reads no weight.
  [[nodiscard]] virtual DeviceWeights weigh(const Program& program) const = 0;
  /// Whether what the host holds leaves the device less.
  [[nodiscard]] virtual bool shares_memory() const = 0;
};

}  // namespace minnow
