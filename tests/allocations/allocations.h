#pragma once

#include <cstdint>

namespace minnow::test {

/// The calls of `operator new` so far, which a program that links this has replaced.
int64_t allocations();

}  // namespace minnow::test
