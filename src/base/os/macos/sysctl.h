#pragma once

#include <sys/sysctl.h>
#include <sys/types.h>

#include <cstdint>

namespace minnow::os {

/// A number of 32 or 64 bits that the kernel gives by name, or 0 if it has none.
[[nodiscard]] inline int64_t kernel_number(const char* name) {
  int64_t number = 0;  // A narrow one fills the low half, since every Mac is little-endian.
  size_t size = sizeof number;
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}

}  // namespace minnow::os
