#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/error.h"

// A template comes with a downloaded model, so its time, memory and stack are all bounded.

namespace minnow::text::jinja {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr int64_t kMaxRangeItems = 100'000;
constexpr int kMaxSyntaxDepth = 64;        // Blocks and brackets inside one another.
constexpr int kMaxExpressionHeight = 256;  // Also bounds a chain such as a + b + c.
constexpr int kMaxValueDepth = 256;
constexpr int kMaxEvaluationDepth = 600;

/// A fault while rendering.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

/// While it lives, work on this thread counts against `steps`. Without one, work is free.
class StepBudget {
 public:
  explicit StepBudget(int64_t steps);
  ~StepBudget();
  StepBudget(const StepBudget&) = delete;
  StepBudget& operator=(const StepBudget&) = delete;

  /// Fails when the budget is used up.
  static void spend(size_t steps = 1);
  /// For bytes that are scanned or allocated.
  static void spend_bytes(size_t bytes) { spend(1 + bytes / 16); }

 private:
  int64_t limit_;
  int64_t spent_ = 0;
  StepBudget* outer_;
};

/// Counts one level of recursion while it lives, and fails beyond `limit`.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit);
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

}  // namespace minnow::text::jinja
