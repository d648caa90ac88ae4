#pragma once

#include <span>
#include <string>
#include <string_view>

namespace minnow {

/// The instruction sets that kernels are written for.
enum class Isa {
  kPortable,
  kAvx2,  // With FMA and F16C.
  kAvxVnni,
  kAvx512,  // F, BW, DQ and VL.
  kAvx512Vnni,
  kNeon,
  kDotProd,
  kI8mm,
};

/// The spelling of MINNOW_ISA and of statistics: "portable", "avx2", "avx512_vnni" and so on.
[[nodiscard]] std::string_view isa_name(Isa isa);

/// Whether a CPU that has `isa` can always run code written for `needed`.
[[nodiscard]] bool isa_includes(Isa isa, Isa needed);

/// What this CPU and operating system can run, best first. It ends with kPortable.
[[nodiscard]] std::span<const Isa> supported_isas();

/// The one that $MINNOW_ISA names, else the best. Throws if it is unknown or this CPU lacks it.
[[nodiscard]] Isa default_isa();

[[nodiscard]] bool cpu_is_amd();

/// The processor's model name.
[[nodiscard]] std::string cpu_name();

/// One for each physical core that this process may use, within its control group's quota.
[[nodiscard]] int default_thread_count();

}  // namespace minnow
