#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "diffusion/bundle.h"
#include "diffusion/device.h"
#include "diffusion/illustrated_prefix.h"
#include "diffusion/network.h"
#include "diffusion/side_branches.h"
#include "diffusion/step_cache.h"

namespace minnow::diffusion {

/// A prompt as the transformer uses it.
struct Conditioning {
  std::vector<float> states;  // [rows, text width].
  /// Each block's keys and values for those rows; empty if they must run again in every step.
  std::vector<std::vector<float>> keys;
  /// What reference images add to the rows of the keys, and to the picture's position.
  int64_t reference_rows = 0;
  int64_t reference_positions = 0;
};

/// The diffusion transformer. Its graph takes the text's rows and then the picture's, but the text
/// never sees the picture or the noise level. So the text runs once, and a step runs only the
/// picture.
class Denoiser {
 public:
  /// Checks the graph against its weight file, but loads nothing.
  Denoiser(const Bundle& bundle, Device device, SideBranches branches = {});

  [[nodiscard]] Conditioning condition(std::vector<float> states, const Monitor& monitor) const;
  [[nodiscard]] Conditioning condition(IllustratedPrompt prompt, const Monitor& monitor) const;
  /// Throws kUnsupported if its graph cannot take an IllustratedPrompt.
  void require_reference_support() const;

  /// The bytes that steps need beyond the mapped weights.
  [[nodiscard]] int64_t memory_needed(const Grid& grid, int64_t text_rows) const;

  /// The most that `adapters` add to that.
  [[nodiscard]] int64_t adapter_memory(const Grid& grid,
                                       std::span<const AppliedAdapter> adapters) const;

  /// The most inputs that a layer has.
  [[nodiscard]] int64_t widest_layer() const;

  [[nodiscard]] const NetworkFacts& facts() const { return facts_; }
  /// Its symbols are the picture's rows and the text's.
  [[nodiscard]] const Program& step_program() const {
    return split_ && device_.fuse ? split_->picture : joint_;
  }

  /// The steps of one picture under one prompt. The network is resident while it lives.
  class Steps {
   public:
    /// `denoiser` and `text` must outlive it.
    Steps(const Denoiser& denoiser, const Conditioning& text, const Grid& grid);

    /// The velocity for `latents`; both are [pixels, channels]. `cache` may be null.
    [[nodiscard]] std::vector<float> velocity(std::span<const float> latents, float level,
                                              const CancelToken* cancel,
                                              StepCache* cache = nullptr);

    /// Gives the arena back until the next step, so that two prompts' steps need only one.
    void release() { runner_.reset(); }

   private:
    const Denoiser& denoiser_;
    const Conditioning& text_;
    int64_t text_rows_;
    int64_t pixels_;
    RotationTable rotation_;
    std::unique_ptr<Runner> runner_;
  };

 private:
  void split_off_text(const Bundle& bundle);
  [[nodiscard]] std::vector<std::vector<float>> run_text(const Program& program,
                                                         std::span<const float> states, float level,
                                                         const Monitor& monitor) const;

  struct Split {
    Program text;
    Program first_blocks_of_text;
    Program picture;
  };

  Device device_;
  int64_t text_width_;
  int64_t channels_;
  SideBranches branches_;
  NetworkFacts facts_;
  Program joint_;
  std::optional<Split> split_;
  TransformerHalves halves_;  // Empty unless there is a split.
};

}  // namespace minnow::diffusion
