#include "diffusion/pipeline.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file_watch.h"
#include "base/finite.h"
#include "base/memory.h"
#include "base/memory_claims.h"
#include "base/stopwatch.h"
#include "diffusion/schedule.h"

namespace minnow::diffusion {
namespace {

// For the steps' scratch memory and the weights in use, which no plan counts.
constexpr int64_t kMemoryMargin = int64_t{256} << 20;

void check_given(const std::vector<float>& values, std::string_view what, int64_t rows,
                 int64_t width) {
  if (values.empty()) return;
  if (std::ssize(values) != rows * width) {
    throw Error(ErrorCode::kInvalidArgument, "{} have {} values, but {} x {} are needed", what,
                values.size(), rows, width);
  }
  if (!all_finite(values)) {
    throw Error(ErrorCode::kNumeric, "{} are not all finite numbers", what);
  }
}

void check_files(const std::vector<AppliedAdapter>& adapters) {
  for (const AppliedAdapter& applied : adapters) applied.adapter->file->check();
}

std::vector<float> noise_of(const Request& request, int64_t channels) {
  const std::vector<float>& given =
      request.steps_done > 0 ? request.first_latents : request.latents;
  if (!given.empty()) return given;
  return normal_noise(request.sources.noise_seed(request.seed), request.grid().pixels() * channels);
}

// The rows whose keys and values are held at once. A reference's are held twice as they are made.
int64_t reference_rows(const Request& request) {
  int64_t all = 0;
  int64_t largest = 0;
  for (const SourcePicture& reference : request.sources.references) {
    all += grid_of(*reference).pixels();
    largest = std::max(largest, grid_of(*reference).pixels());
  }
  return all * (request.is_guided() ? 2 : 1) + largest;
}

}  // namespace

void Request::validate_guidance(std::string_view prompt_name, std::string_view scale_name) const {
  if (guidance <= 1 && !trimmed(negative_prompt).empty()) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "{} has no effect without a {} above 1; give one, such as 4, which doubles the time",
        prompt_name, scale_name);
  }
  if (guidance > 1 && negative_prompt.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "a {} above 1 has no effect without a {}; give one, or a space for an empty one",
                scale_name, prompt_name);
  }
}

void Request::validate() const {
  const auto fault = [](const std::string& reason) {
    return Error(ErrorCode::kInvalidArgument, "{}", reason);
  };
  if (prompt.find_first_not_of(" \t\r\n") == std::string::npos) throw fault("the prompt is empty");
  if (steps < 1 || steps > kMaxSteps) {
    throw fault(fmt::format("the number of steps must be from 1 to {}, not {}", kMaxSteps, steps));
  }
  schedule.validate("the sigmas");
  if (!schedule.sigmas.empty() && std::ssize(schedule.sigmas) != steps) {
    throw fault(fmt::format("{} sigmas do not make {} steps", schedule.sigmas.size(), steps));
  }
  if (std::min(width, height) < kSideStep || std::max(width, height) > kMaxPictureSide) {
    throw fault(fmt::format("each side must be from {} to {} pixels, not {} x {}", kSideStep,
                            kMaxPictureSide, width, height));
  }
  if (!std::isfinite(guidance)) throw fault("the guidance scale is not a finite number");
  validate_guidance("negative_prompt", "guidance");
  sources.validate(grid());
  if (steps_to_run() == steps && sources.strength < 1 &&
      noise_levels(steps, grid().pixels(), schedule)[0] >= 1) {
    throw fault("one step starts from pure noise, so a strength below 1 needs at least two");
  }
  if (!sources.references.empty() && !prompt_states.empty()) {
    throw fault(
        "given prompt embeddings cannot go with reference images, which they have not seen");
  }
  if (steps_done < 0 || steps_done > steps_to_run() || (steps_done > 0 && latents.empty())) {
    throw fault(fmt::format("a render of {} steps cannot resume after step {}", steps, steps_done));
  }
}

Pipeline::Pipeline(Bundle bundle, const Device& device)
    : bundle_(std::move(bundle)),
      device_(device),
      encoder_(bundle_, device),
      denoiser_(bundle_, device),
      decoder_(bundle_, device) {
  bundle_.files->check();
}

void Pipeline::forget_edit() {
  for (Remembered* slot : {&positive_, &negative_}) {
    if (!slot->references.empty()) *slot = {};
  }
  kept_edit_bytes_ = 0;
}

int64_t Pipeline::memory_needed(const Request& request) const {
  bundle_.files->check();
  int64_t text_rows = tokenize_prompt(bundle_, request.prompt).rows();
  if (request.is_guided()) text_rows += tokenize_prompt(bundle_, request.negative_prompt).rows();
  text_rows += reference_rows(request);
  // A step cache holds a few copies of the stream, which is a third as wide as the widest layer.
  const int64_t cached =
      request.step_cache > 0 ? 2 * denoiser_.widest_layer() * request.grid().pixels() * 4 : 0;
  const int64_t shortcuts = cached + denoiser_.adapter_memory(request.grid(), request.adapters);
  return kMemoryMargin + std::max({source_reader_.memory_needed(request.sources),
                                   denoiser_.memory_needed(request.grid(), text_rows) + shortcuts,
                                   decoder_.bands().memory_needed(request.grid())});
}

void Pipeline::check(const Request& request) const {
  request.validate();
  check_given(request.latents, "the given latents", request.grid().pixels(),
              bundle_.latent_channels);
  check_given(request.prompt_states, "the given prompt embeddings",
              tokenize_prompt(bundle_, request.prompt).rows(), bundle_.text_width);
  check_files(request.adapters);
  std::ignore = SideBranches(bundle_, request.adapters);
  if (!request.sources.references.empty()) denoiser_.require_reference_support();
  const int64_t needed = memory_needed(request);
  if (!make_memory_free(std::max<int64_t>(needed - kept_edit_bytes_, 0))) {
    throw Error(ErrorCode::kOutOfMemory,
                "a picture of {} x {} needs about {} MB of memory, but {} MB are free; choose a "
                "smaller size{}",
                request.width, request.height, needed / 1'000'000, available_memory() / 1'000'000,
                request.sources.references.empty() ? "" : ", or fewer or smaller references");
  }
}

// Adapters act on the text's rows too, so its keys and values are made again.
void Pipeline::use_adapters(const std::vector<AppliedAdapter>& adapters) {
  if (adapters == adapters_) return;
  positive_ = negative_ = {};
  adapters_.clear();
  adapted_.reset();
  if (!adapters.empty()) adapted_.emplace(bundle_, device_, SideBranches(bundle_, adapters));
  adapters_ = adapters;
}

void Pipeline::prepare(Remembered& slot, const std::string& prompt, const std::vector<float>& given,
                       const Monitor& monitor) const {
  if (given.empty() ? slot.prompt == prompt : slot.text.states == given) return;
  constexpr std::string_view kTask = "Reading the prompt";
  slot = {};
  monitor.report({kTask, 0, 2});
  std::vector<float> states = bundle_.files->use([&] {
    return given.empty() ? encoder_.encode(tokenize_prompt(bundle_, prompt), monitor) : given;
  });
  monitor.report({kTask, 1, 2});
  slot = {given.empty() ? prompt : "", bundle_.files->use([&] {
            return denoiser_in_use().condition(std::move(states), monitor);
          })};
  monitor.report({kTask, 2, 2});
}

void Pipeline::prepare_edit(Remembered& slot, const std::string& prompt, const Sources& sources,
                            const Monitor& monitor) {
  if (!slot.references.empty()) return;
  slot.text = bundle_.files->use([&] {
    return denoiser_in_use().condition(source_reader_.illustrate(prompt, sources, monitor),
                                       monitor);
  });
  slot.prompt = prompt;
  slot.references = sources.references_digest();
}

std::vector<float> Pipeline::denoise(const Request& request, const Canvas& canvas,
                                     const Monitor& monitor, const RenderHooks& hooks,
                                     Render& render) const {
  const Grid grid = request.grid();
  const int steps = request.steps_to_run();
  std::vector<float> levels = noise_levels(request.steps, grid.pixels(), request.schedule);
  levels.erase(levels.begin(), levels.end() - (steps + 1));
  std::vector<float> latents = request.steps_done > 0 ? request.latents : canvas.at(levels[0]);
  Denoiser::Steps toward(denoiser_in_use(), positive_.text, grid);
  std::optional<Denoiser::Steps> away;
  if (request.is_guided()) away.emplace(denoiser_in_use(), negative_.text, grid);
  const std::unique_ptr<StepCache> cache =
      request.step_cache > 0 ? std::make_unique<StepCache>(device_, request.step_cache, steps)
                             : nullptr;
  int resume_steps = 0;
  std::vector<float> resume_latents;
  monitor.report({"Denoising", request.steps_done, steps});
  for (int step = request.steps_done; step < steps; ++step) {
    const Stopwatch stopwatch;
    if (cache) cache->begin_step(step);
    std::vector<float> velocity =
        toward.velocity(latents, levels[step], monitor.cancel, cache.get());
    if (away) {
      toward.release();
      const std::vector<float> base =
          away->velocity(latents, levels[step], monitor.cancel, cache.get());
      away->release();
      for (size_t i = 0; i < base.size(); ++i) {
        velocity[i] = base[i] + request.guidance * (velocity[i] - base[i]);
      }
    }
    if (cache && cache->skipped()) {
      ++render.skipped_steps;
    } else {
      std::tie(resume_steps, resume_latents) = std::tie(step, latents);
    }
    std::vector<float> estimate(latents.size());
    for (size_t i = 0; i < latents.size(); ++i) {
      estimate[i] = latents[i] - levels[step] * velocity[i];
      latents[i] += (levels[step + 1] - levels[step]) * velocity[i];
    }
    canvas.hold_unmasked(latents, levels[step + 1]);
    canvas.hold_unmasked(estimate, 0);
    bundle_.files->check();
    check_files(request.adapters);
    require_finite(latents, fmt::format("the latents after step {}", step + 1));
    render.step_seconds.push_back(stopwatch.seconds());
    if (!cache || cache->next_is_full()) {
      resume_steps = step + 1;
      resume_latents = latents;
    }
    if (hooks.on_step) hooks.on_step({step + 1, latents, estimate, resume_steps, resume_latents});
    monitor.report({"Denoising", step + 1, steps});
  }
  return latents;
}

Render Pipeline::render(const Request& request, const Monitor& monitor, const RenderHooks& hooks) {
  check(request);
  Render render;
  const Stopwatch encoding;
  use_adapters(request.adapters);
  if (remembered_scope_ != request.cache_scope) positive_ = negative_ = {};
  remembered_scope_ = request.cache_scope;
  // An edit's keys are large, so those that will not serve go before any others are made.
  const std::string references = request.sources.references_digest();
  for (auto [slot, prompt] :
       {std::pair{&positive_, &request.prompt}, {&negative_, &request.negative_prompt}}) {
    if (slot->references != references || (!references.empty() && slot->prompt != *prompt))
      *slot = {};
  }
  kept_edit_bytes_ = 0;
  if (request.sources.references.empty()) {
    prepare(positive_, request.prompt, request.prompt_states, monitor);
    if (request.is_guided()) prepare(negative_, request.negative_prompt, {}, monitor);
  } else {
    prepare_edit(positive_, request.prompt, request.sources, monitor);
    if (request.is_guided())
      prepare_edit(negative_, request.negative_prompt, request.sources, monitor);
    for (const Remembered* slot : {&positive_, &negative_}) {
      for (const std::vector<float>& keys : slot->text.keys)
        kept_edit_bytes_ += std::ssize(keys) * 4;
    }
  }
  const Canvas canvas(request.sources, request.grid(),
                      source_reader_.start_latents(request.sources, monitor),
                      noise_of(request, bundle_.latent_channels));
  render.encode_seconds = encoding.seconds();
  if (hooks.on_prompt_states) hooks.on_prompt_states(positive_.text.states);

  const std::vector<float> latents =
      bundle_.files->use([&] { return denoise(request, canvas, monitor, hooks, render); });
  const Stopwatch decoding;
  render.picture =
      bundle_.files->use([&] { return decoder_.decode(latents, request.grid(), monitor); });
  copy_unmasked(request.sources, render.picture);
  render.decode_seconds = decoding.seconds();
  return render;
}

}  // namespace minnow::diffusion
