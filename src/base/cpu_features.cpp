#include "base/cpu_features.h"

#include <array>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>

#include "base/os/processor.h"
#endif

namespace minnow {
namespace {

struct IsaRow {
  std::string_view name;
  Isa extends;
};

// In the order of Isa.
constexpr std::array<IsaRow, 8> kIsas{{{"portable", Isa::kPortable},
                                       {"avx2", Isa::kPortable},
                                       {"avx_vnni", Isa::kAvx2},
                                       {"avx512", Isa::kAvx2},
                                       {"avx512_vnni", Isa::kAvx512},
                                       {"neon", Isa::kPortable},
                                       {"dotprod", Isa::kNeon},
                                       {"i8mm", Isa::kDotProd}}};

std::vector<Isa> detect_isas() {
  std::vector<Isa> found;
#if defined(__x86_64__)
  // The compiler's tests also check that the operating system saves the wide registers.
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      if (__builtin_cpu_supports("avx512vnni")) found.push_back(Isa::kAvx512Vnni);
      found.push_back(Isa::kAvx512);
    }
    if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0) {
      found.push_back(Isa::kAvxVnni);
    }
    found.push_back(Isa::kAvx2);
  }
#elif defined(__aarch64__)
  if (const os::ArmFeatures features = os::arm_features(); features.dotprod) {
    if (features.i8mm) found.push_back(Isa::kI8mm);
    found.push_back(Isa::kDotProd);
  }
  found.push_back(Isa::kNeon);
#endif
  found.push_back(Isa::kPortable);
  return found;
}

}  // namespace

std::string_view isa_name(Isa isa) { return kIsas[static_cast<size_t>(isa)].name; }

bool isa_includes(Isa isa, Isa needed) {
  while (isa != needed && isa != Isa::kPortable) isa = kIsas[static_cast<size_t>(isa)].extends;
  return isa == needed;
}

std::span<const Isa> supported_isas() {
  static const std::vector<Isa> isas = detect_isas();
  return isas;
}

Isa default_isa() {
  const auto wanted = environment("MINNOW_ISA");
  if (!wanted) return supported_isas().front();
  std::string choices;
  for (const Isa isa : supported_isas()) {
    if (isa_name(isa) == *wanted) return isa;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", isa_name(isa));
  }
  throw Error(ErrorCode::kUnsupported, "MINNOW_ISA is '{}', but this CPU runs only: {}", *wanted,
              choices);
}

bool cpu_is_amd() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

std::string cpu_name() {
  if (std::string name = os::processor_name(); !name.empty()) return name;
  return fmt::format("{} CPU", isa_name(supported_isas().front()));
}

}  // namespace minnow
