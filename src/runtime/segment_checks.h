#pragma once

#include <string>

#include "base/function_ref.h"
#include "runtime/backend.h"

// What every back end checks and reports in the same way.

namespace minnow {

/// Throws unless each segment has a state of its own that `belongs`, and a row that stands.
void check_segments(std::span<const Segment> segments, FunctionRef<bool(const State*)> belongs);

/// Throws unless the segments cover exactly the `rows` of a stateful op.
void check_segment_rows(std::span<const Segment> segments, int64_t rows);

/// Throws unless state.can_rewind(length).
void check_rewind(const State& state, int64_t length);

/// For StepTiming::op. Linear layers are told apart by size, since their speed depends on it.
[[nodiscard]] std::string kind_of_step(const Node& node);

}  // namespace minnow
