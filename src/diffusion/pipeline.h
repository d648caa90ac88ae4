#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "diffusion/canvas.h"
#include "diffusion/decoder.h"
#include "diffusion/denoiser.h"
#include "diffusion/noise.h"
#include "diffusion/source_reader.h"
#include "diffusion/text_encoder.h"

namespace minnow::diffusion {

/// Sides are rounded down to a multiple of this.
constexpr int64_t kSideStep = 32;
constexpr int64_t kMaxPictureSide = 8192;

struct Request {
  std::string prompt;
  std::string negative_prompt;  // It goes with a `guidance` above 1, and doubles the cost.
  float guidance = 1;
  int64_t width = 1024;
  int64_t height = 1024;
  int steps = 40;  // If the schedule has sigmas, their number.
  Schedule schedule;
  std::vector<AppliedAdapter> adapters;
  float step_cache = 0;  // The threshold of a StepCache; 0 for none.
  Seed seed;
  Sources sources;

  /// If not empty, these replace the seed's noise. They are [pixels, channels], as they were after
  /// `steps_done` steps: so a render resumes, and ends with the same picture.
  std::vector<float> latents;
  int steps_done = 0;  // Of those that run.
  /// For a render that resumes: any `latents` that it began with, which a mask still needs.
  std::vector<float> first_latents;
  /// If not empty, these replace the text encoder's states for `prompt`: [rows, text width].
  std::vector<float> prompt_states;
  /// Work on a prompt is reused only within one scope, since the progress shows that it was.
  std::string cache_scope;

  [[nodiscard]] Grid grid() const { return {height / kSideStep * 2, width / kSideStep * 2}; }
  /// Fewer than `steps` if the render starts from a picture.
  [[nodiscard]] int steps_to_run() const { return steps - sources.steps_left_out(steps); }
  [[nodiscard]] bool is_guided() const { return guidance > 1 && !negative_prompt.empty(); }

  /// Throws kInvalidArgument if there is one of a negative prompt and a scale above 1 without the
  /// other, which would have no effect. The message uses the names that the user knows them by.
  void validate_guidance(std::string_view prompt_name, std::string_view scale_name) const;

  /// Throws kInvalidArgument for what would be wrong with any model.
  void validate() const;
};

struct StepResult {
  int steps_done = 0;
  std::span<const float> latents;
  std::span<const float> estimate;  // Of the final latents, for previews.
  /// The latest point from which a render resumes to the same picture. A step cache is not stored,
  /// so with one this may be before the last step that ran in full, which fills it again.
  int resume_steps = 0;
  std::span<const float> resume_latents;
};

struct RenderHooks {
  std::function<void(std::span<const float>)> on_prompt_states;
  std::function<void(const StepResult&)> on_step;
};

struct Render {
  image::Image picture;       // RGBA.
  double encode_seconds = 0;  // All the work on the prompts and on given pictures.
  std::vector<double> step_seconds;
  double decode_seconds = 0;
  int skipped_steps = 0;
};

/// Text to picture. One network is resident at a time, and none between renders. One thread at a
/// time may use it.
class Pipeline {
 public:
  /// Checks every graph against its weights, so that a damaged bundle fails before any long work.
  Pipeline(Bundle bundle, const Device& device);

  /// Throws if the request is invalid, does not fit the model, or needs more memory than is free.
  void check(const Request& request) const;

  /// Beyond the mapped weights, which give way when memory is short.
  [[nodiscard]] int64_t memory_needed(const Request& request) const;

  /// Calls check() first. The work on the prompts is kept for the next call.
  [[nodiscard]] Render render(const Request& request, const Monitor& monitor = {},
                              const RenderHooks& hooks = {});

  /// Frees what render() has kept of an edit's references, which can be gigabytes.
  void forget_edit();

  [[nodiscard]] const Bundle& bundle() const { return bundle_; }
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const TextEncoder& encoder() const { return encoder_; }
  [[nodiscard]] const Decoder& decoder() const { return decoder_; }
  [[nodiscard]] const Denoiser& denoiser() const { return denoiser_; }
  [[nodiscard]] const SourceReader& source_reader() const { return source_reader_; }

 private:
  struct Remembered {
    std::string prompt;  // Empty if the states were given.
    Conditioning text;
    std::string references;  // Their digest.
  };

  void use_adapters(const std::vector<AppliedAdapter>& adapters);
  [[nodiscard]] const Denoiser& denoiser_in_use() const { return adapted_ ? *adapted_ : denoiser_; }
  void prepare(Remembered& slot, const std::string& prompt, const std::vector<float>& given,
               const Monitor& monitor) const;
  /// `slot` is empty, or has this edit already.
  void prepare_edit(Remembered& slot, const std::string& prompt, const Sources& sources,
                    const Monitor& monitor);
  [[nodiscard]] std::vector<float> denoise(const Request& request, const Canvas& canvas,
                                           const Monitor& monitor, const RenderHooks& hooks,
                                           Render& render) const;

  Bundle bundle_;
  Device device_;
  TextEncoder encoder_;
  Denoiser denoiser_;
  Decoder decoder_;
  SourceReader source_reader_{bundle_, device_};
  // Only render() touches these, since other threads may call check() meanwhile.
  std::vector<AppliedAdapter> adapters_;
  std::optional<Denoiser> adapted_;
  std::string remembered_scope_;
  Remembered positive_;
  Remembered negative_;
  /// The keys of an edit in those two, which the next render reuses or frees. check() reads it.
  std::atomic<int64_t> kept_edit_bytes_{0};
};

}  // namespace minnow::diffusion
