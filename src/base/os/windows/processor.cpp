#include "base/os/processor.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/ascii.h"
#include "base/cpu_features.h"
#include "base/os/windows/win32.h"

namespace minnow {

// Those of the process's group of processors. As on Linux, Intel's efficiency cores count.
int default_thread_count() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || allowed == 0) {
    allowed = ~DWORD_PTR{0};
  }
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 1;
  const auto cores = std::ranges::count_if(parts, [&](const auto& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
  });
  return std::max(1, static_cast<int>(cores));
}

namespace os {

// The port is for x86-64.
ArmFeatures arm_features() { return {}; }

std::string processor_name() {
  std::array<wchar_t, 256> name{};
  DWORD bytes = sizeof name;
  if (RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                   L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(),
                   &bytes) != ERROR_SUCCESS) {
    return {};
  }
  return std::string(trimmed(narrow(name.data())));
}

void lower_thread_priority() {
  SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL);
}

int thread_priority() { return GetThreadPriority(GetCurrentThread()); }

void become_worker(int priority, int /*threads*/) {
  SetThreadPriority(GetCurrentThread(), priority);
}

// Each thread's stack has the size that the program was linked with.
void with_deep_stack(FunctionRef<void()> work) { work(); }

}  // namespace os
}  // namespace minnow
