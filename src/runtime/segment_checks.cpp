#include "runtime/segment_checks.h"

#include <algorithm>

#include "base/error.h"

namespace minnow {

void check_segments(std::span<const Segment> segments, FunctionRef<bool(const State*)> belongs) {
  for (size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    if (!belongs(segment.state)) {
      throw Error(ErrorCode::kInvalidArgument, "segment {} has no state that belongs to this model",
                  i);
    }
    const std::span<const Segment> earlier = segments.first(i);
    if (std::ranges::find(earlier, segment.state, &Segment::state) != earlier.end()) {
      throw Error(ErrorCode::kInvalidArgument, "segment {} has the same state as an earlier one",
                  i);
    }
    if (segment.tentative_rows < 0 || segment.tentative_rows >= segment.rows) {
      throw Error(ErrorCode::kInvalidArgument,
                  "segment {} has {} rows, {} of them tentative; at least one must stand", i,
                  segment.rows, segment.tentative_rows);
    }
  }
}

void check_segment_rows(std::span<const Segment> segments, int64_t rows) {
  int64_t covered = 0;
  for (const Segment& segment : segments) covered += segment.rows;
  if (covered != rows) {
    throw Error(ErrorCode::kInvalidArgument, "the pass has {} rows, but its segments have {}", rows,
                covered);
  }
}

void check_rewind(const State& state, int64_t length) {
  if (!state.can_rewind(length)) {
    throw Error(ErrorCode::kInvalidArgument, "a state of {} rows cannot be rewound to {}",
                state.length(), length);
  }
}

std::string kind_of_step(const Node& node) {
  const auto* linear = node.as<op::Linear>();
  if (linear == nullptr) return name_of(*node.op);
  int64_t outputs = 0;
  for (const Projection& part : linear->parts) outputs += part.weight->rows;
  return fmt::format("Linear {} x {}", outputs, linear->parts[0].weight->columns);
}

}  // namespace minnow
