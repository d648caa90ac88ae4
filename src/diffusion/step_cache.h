#pragma once

#include <span>
#include <vector>

#include "diffusion/device.h"

namespace minnow::diffusion {

/// First-block caching, for the steps of one picture. Every step runs the transformer's first
/// block. If that adds to the stream nearly what it did in the last full step, the other blocks are
/// taken to do so too, and what they added then is added again.
class StepCache {
 public:
  /// `threshold` bounds the first block's change: the mean magnitude of the difference, over that
  /// of the earlier result. The render has `steps` steps.
  StepCache(Device device, float threshold, int steps);

  /// Call it before the passes of step number `step`, which counts from 0.
  void begin_step(int step);

  /// The output of `program`, a step's transformer, whose input number `latents` is the picture's.
  /// A step has a pass for each prompt, always in the same order. The first decides for all.
  [[nodiscard]] std::vector<float> run(const Program& program, int latents, const Pass& pass);

  /// Whether the step whose passes have just run was skipped.
  [[nodiscard]] bool skipped() const { return skips_in_a_row_ > 0; }
  /// Whether the step after it runs in full whatever the cache holds.
  [[nodiscard]] bool next_is_full() const { return !may_skip(step_ + 1); }

 private:
  // Each has the inputs of the whole, and the last two also take the stream.
  struct Stages {
    Program first_block;  // Gives the stream before and after it.
    Program others;       // Gives the output, and the stream after the last block.
    Program last_layers;  // Gives the output.
  };
  struct Prompt {
    Stages stages;
    std::vector<float> added_by_others;  // In the last full step.
  };

  [[nodiscard]] Stages cut(const Program& program, int latents) const;
  [[nodiscard]] bool may_skip(int step) const;
  void decide(std::span<const float> before, std::span<const float> after);

  Device device_;
  float threshold_;
  int steps_;
  int step_ = 0;
  size_t passes_in_step_ = 0;
  int skips_in_a_row_ = 0;
  std::vector<float> added_by_first_;  // In the last full step, under the first prompt.
  std::vector<Prompt> prompts_;
};

}  // namespace minnow::diffusion
