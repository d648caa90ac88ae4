#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/builder.h"
#include "load/checkpoint/config.h"

namespace minnow::load {

/// A rotary position embedding. Pair i of a head turns by frequencies[i] * position[axes[i]].
struct Rotary {
  std::vector<float> frequencies;
  std::vector<int> axes;  // Empty if positions have one axis.
  float amplitude = 1;    // Of the cosines and sines.
};

/// theta^(-i / pairs) for each pair.
[[nodiscard]] std::vector<float> plain_frequencies(double theta, int64_t pairs);

/// What a family's code decides, and not its config.
struct RotaryHabits {
  double default_share = 1;  // Of a head's channels that turn.
  bool three_axes = false;   // Positions have time, row and column.
};

/// From `rope_parameters`, or from the older `rope_theta` and `rope_scaling`.
[[nodiscard]] Rotary read_rotary(const Config& config, int64_t head_size,
                                 const RotaryHabits& habits = {});

/// The operands of op::Rope.
struct RotaryTables {
  ValueId cos = kNoValue;
  ValueId sin = kNoValue;
};

/// `positions` is i32 [axes, rows].
[[nodiscard]] RotaryTables add_rotary_tables(GraphBuilder& builder, const Rotary& rotary,
                                             ValueId positions);

/// The most tokens that the model can attend over, with its RoPE scaling. Empty if it is not
/// stated.
[[nodiscard]] std::optional<int64_t> trained_length(const Config& config);

}  // namespace minnow::load
