#pragma once

#include <cstdint>

#include "base/error.h"

namespace minnow::text::grammar {

/// Bounds the time and memory that one grammar may take to build. A step is about one small
/// allocation.
class Budget {
 public:
  /// Throws kInvalidArgument when it runs out.
  void spend(uint64_t steps) {
    spent_ += steps;
    if (spent_ > kSteps) {
      throw Error(ErrorCode::kInvalidArgument,
                  "too complex to enforce; use fewer alternatives or simpler patterns");
    }
  }

 private:
  static constexpr uint64_t kSteps = 8'000'000;

  uint64_t spent_ = 0;
};

}  // namespace minnow::text::grammar
