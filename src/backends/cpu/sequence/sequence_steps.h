#pragma once

#include <memory>
#include <span>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// Where each stateful op of one program keeps its part of a State.
struct StateLayout;

[[nodiscard]] std::shared_ptr<const StateLayout> plan_state(const Graph& graph, Isa isa,
                                                            CacheType cache_type);

[[nodiscard]] std::unique_ptr<State> make_state(std::shared_ptr<const StateLayout> layout);

/// For Attention, LinearAttention and ShortConv; null for any other op.
[[nodiscard]] std::unique_ptr<Step> make_sequence_step(const StepSource& source,
                                                       const StateLayout& layout);

// A runner calls begin_pass, then the steps, then end_pass; or abandon_pass if any of them threw.

/// Checks that the states have this layout, and makes room for the new rows.
void begin_pass(const StateLayout& layout, std::span<const Segment> segments);
void end_pass(std::span<const Segment> segments);
void abandon_pass(std::span<const Segment> segments);

}  // namespace minnow::cpu
