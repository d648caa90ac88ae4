#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/builder.h"
#include "load/checkpoint/config.h"

namespace minnow::load {

/// A rotary position embedding. Pair i of a head turns by frequencies[i] * position[axes[i]].
struct Rotary {
  std::vector<float> frequencies;
  std::vector<int> axes;     // Empty if positions have one axis.
  float amplitude = 1;       // Of the cosines and sines.
  bool interleaved = false;  // A pair is two neighbours, and not one channel of each half.
  /// LongRoPE's second set, for texts of more than `short_length` tokens; otherwise empty.
  std::vector<float> long_frequencies;
  int64_t short_length = 0;
};

/// theta^(-i / pairs) for each pair.
[[nodiscard]] std::vector<float> plain_frequencies(double theta, int64_t pairs);

/// YaRN slows by `factor` the pairs that make few turns within the original `context`, keeps those
/// that make many, and blends those between.
struct YarnRamp {
  double theta = 0;
  double context = 0;
  double factor = 1;
  double many_turns = 32;
  double few_turns = 1;
  bool at_whole_pairs = true;  // Whether the blend's ends are rounded outwards.
};

void apply_yarn_ramp(std::span<float> frequencies, const YarnRamp& ramp);

/// What a family's code decides, and not its config.
struct RotaryHabits {
  double default_share = 1;  // Of a head's channels that turn.
  double default_theta = 10000;
  /// If positions have time, row and column: the pairs that each takes, unless the config says.
  std::optional<std::array<int64_t, 3>> default_sections;
  bool yarn_is_longrope = false;  // Phi-3's first configs had that name for it.
};

/// From `rope_parameters`, or from the older `rope_theta` and `rope_scaling`.
[[nodiscard]] Rotary read_rotary(const Config& config, int64_t head_size,
                                 const RotaryHabits& habits = {});

/// For a family whose layers have a rotary embedding for each `layer_type`, in a section of
/// `rope_parameters`. In older configs `older_theta` is the key of its base, and `rope_scaling`
/// applies to it only if `takes_older_scaling`.
struct LayerRotary {
  const char* layer_type;
  const char* older_theta;
  bool takes_older_scaling;
  double default_theta;
};

[[nodiscard]] Rotary read_layer_rotary(const Config& config, int64_t head_size,
                                       const LayerRotary& kind);

/// One set must serve a whole conversation, or its cached keys would go stale as it grew. This
/// takes LongRoPE's second set if the `context` needs it, and returns whether it did.
bool lengthen_rotaries(std::span<Rotary> rotaries, int64_t context);

/// The longest context that needs no second set; empty if there is none.
[[nodiscard]] std::optional<int64_t> short_context(std::span<const Rotary> rotaries);

/// The operands of op::Rope.
struct RotaryTables {
  ValueId cos = kNoValue;
  ValueId sin = kNoValue;
  op::Rope options;
};

/// `positions` is i32 [axes, rows].
[[nodiscard]] RotaryTables add_rotary_tables(GraphBuilder& builder, const Rotary& rotary,
                                             ValueId positions);

/// The most tokens that the model can attend over, with its RoPE scaling. Empty if it is not
/// stated.
[[nodiscard]] std::optional<int64_t> trained_length(const Config& config);

}  // namespace minnow::load
