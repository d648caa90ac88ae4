#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace minnow {

enum class ErrorCode {
  kInvalidArgument,  // The caller's input or settings.
  kBadModel,         // A damaged or inconsistent model file.
  kUnsupported,      // Well formed, but beyond what Minnow implements.
  kNotFound,
  kIo,
  kNetwork,
  kContextFull,
  kOutOfMemory,
  kNumeric,  // A non-finite result.
  kCancelled,
  kInternal,
};

/// What bad input throws. The message says where, what was found and, when known, what to do.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  Error(ErrorCode code, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), code_(code) {}

  [[nodiscard]] ErrorCode code() const { return code_; }

  /// The same error, its message prefixed with "`where`: ".
  [[nodiscard]] Error within(std::string_view where) const {
    return {code_, "{}: {}", where, what()};
  }

 private:
  ErrorCode code_;
};

[[noreturn]] void fail_invariant(const char* condition, const char* file, int line);

/// States an invariant. It is checked in every build, and throws kInternal rather than aborting the
/// host application.
#define MINNOW_ASSERT(condition) \
  ((condition) ? void() : ::minnow::fail_invariant(#condition, __FILE_NAME__, __LINE__))

}  // namespace minnow
