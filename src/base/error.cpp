#include "base/error.h"

namespace minnow {

void fail_invariant(const char* condition, const char* file, int line) {
  throw Error(ErrorCode::kInternal, "internal error at {}:{}: {} does not hold", file, line,
              condition);
}

}  // namespace minnow
