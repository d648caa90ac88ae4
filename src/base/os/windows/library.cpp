#include "base/os/library.h"

#include <array>

#include "base/os/windows/win32.h"

namespace minnow::os {

std::span<const char* const> library_names(Library library) {
  static constexpr std::array kVulkan{"vulkan-1.dll"};
  static constexpr std::array kOpenCl{"OpenCL.dll"};
  static constexpr std::array kVips{"libvips-42.dll"};
  if (library == Library::kVulkan) return kVulkan;
  if (library == Library::kOpenCl) return kOpenCl;
  return kVips;
}

// Beside the program or in the system's folder, and never in the current one, which may be a
// stranger's download.
void* load_library(const char* name) {
  return LoadLibraryExW(widen(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace minnow::os
