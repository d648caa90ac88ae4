#include "engine/rendering.h"

#include <fmt/format.h>

#include "base/environment.h"
#include "base/hash.h"
#include "engine/backends.h"

namespace minnow::engine {
namespace {

std::string digest_of(const std::vector<float>& values) {
  return fmt::format("{:016x}", hash_bytes(std::as_bytes(std::span(values))));
}

// Fingerprints, since a file's name says little of it and may be private.
std::string describe_adapters(const std::vector<diffusion::AppliedAdapter>& adapters) {
  std::vector<std::string> words;
  words.reserve(adapters.size());
  for (const auto& [adapter, strength] : adapters) {
    words.push_back(fmt::format("{}:{}", adapter->fingerprint, strength));
  }
  return fmt::to_string(fmt::join(words, ","));
}

std::vector<std::pair<std::string, std::string>> picture_settings(
    const diffusion::Request& request, const diffusion::Pipeline& pipeline, bool with_prompts) {
  const diffusion::Grid grid = request.grid();
  std::vector<std::pair<std::string, std::string>> settings{
      {"Software", fmt::format("Minnow {}", version())},
      {"seed", request.seed.to_string()},
      {"steps", std::to_string(request.steps)},
      {"width", std::to_string(grid.width * diffusion::kLatentScale)},
      {"height", std::to_string(grid.height * diffusion::kLatentScale)},
      {"precision", pipeline.device().precision == Precision::kHigh ? "high" : "low"},
      {"weights", pipeline.denoiser().facts().weights},
      {"model_fingerprint", pipeline.bundle().fingerprint()}};
  if (!request.adapters.empty()) settings.emplace_back("lora", describe_adapters(request.adapters));
  if (request.schedule != diffusion::Schedule()) {
    std::vector<float> levels = noise_levels(request.steps, grid.pixels(), request.schedule);
    levels.pop_back();
    settings.emplace_back("sigmas", fmt::to_string(fmt::join(levels, ",")));
  }
  if (request.step_cache > 0)
    settings.emplace_back("step_cache", fmt::to_string(request.step_cache));
  if (with_prompts) settings.emplace_back("prompt", request.prompt);
  if (request.is_guided()) {
    if (with_prompts) settings.emplace_back("negative_prompt", request.negative_prompt);
    settings.emplace_back("true_cfg_scale", fmt::format("{}", request.guidance));
  }
  for (auto& setting : request.sources.settings()) settings.push_back(std::move(setting));
  if (!pipeline.device().fuse) settings.emplace_back("fusion", "off");
  if (!request.latents.empty()) settings.emplace_back("latents", digest_of(request.latents));
  if (!request.prompt_states.empty()) {
    settings.emplace_back("prompt_embeds", digest_of(request.prompt_states));
  }
  return settings;
}

}  // namespace

std::unique_ptr<diffusion::Pipeline> open_pipeline(const PictureModelRequest& request,
                                                   const Monitor& monitor) {
  const llm::Overrides& flags = request.source.flags;
  validate(flags);
  const diffusion::Device device{
      make_render_backend(flags.backend.value_or("cpu"), flags.threads.value_or(0)),
      flags.precision == "high" ? Precision::kHigh : Precision::kLow, flags.fuse.value_or(true)};
  auto pipeline = std::make_unique<diffusion::Pipeline>(
      diffusion::Bundle::open(locate_picture_model(request, monitor)), device);
  const std::string& weights = pipeline->denoiser().facts().weights;
  if (!request.quant.empty() && request.quant != weights) {
    monitor.warn(
        fmt::format("{} was asked for, but this bundle has {} weights", request.quant, weights));
  }
  return pipeline;
}

diffusion::Seed RenderRequest::seed_of(int index) const {
  diffusion::Seed seed = first.seed;
  for (int passed = 0; passed < index; ++passed) seed = seed.next();
  return seed;
}

RenderedPicture render_picture(diffusion::Pipeline& pipeline, const RenderRequest& request,
                               int index, const Monitor& monitor,
                               const diffusion::RenderHooks& hooks,
                               const diffusion::ResumePoint* resumed) {
  diffusion::Request one = request.first;
  one.seed = request.seed_of(index);
  RenderedPicture made{.settings = picture_settings(one, pipeline, request.embed_prompt)};
  if (resumed != nullptr && resumed->steps_done > 0) {
    const int64_t step_values = one.grid().pixels() * pipeline.bundle().latent_channels;
    MINNOW_ASSERT(std::ssize(resumed->latents) >= step_values);
    one.steps_done = resumed->steps_done;
    one.first_latents.swap(one.latents);
    one.latents.assign(resumed->latents.end() - step_values, resumed->latents.end());
  }
  try {
    made.render = pipeline.render(one, monitor, hooks);
  } catch (...) {
    pipeline.forget_edit();
    throw;
  }
  if (index + 1 >= request.count) pipeline.forget_edit();
  if (request.opaque) made.render.picture = image::over_white(std::move(made.render.picture));
  return made;
}

diffusion::ResumePoint starting_point(const diffusion::Pipeline& pipeline,
                                      const RenderRequest& request) {
  diffusion::ResumePoint point;
  for (auto& [name, value] : picture_settings(request.first, pipeline, /*with_prompts=*/true)) {
    if (name != "Software") point.settings[name] = std::move(value);
  }
  if (request.count > 1) point.settings["count"] = std::to_string(request.count);
  return point;
}

image::Image Previews::draw(const diffusion::StepResult& step, const CancelToken* cancel) {
  if (!previewer_) {
    previewer_ = diffusion::Previewer::fit(pipeline_.decoder(), step.estimate, grid_, cancel);
  }
  const image::Image small = previewer_->draw(step.estimate, grid_);
  constexpr auto kScale = static_cast<int>(diffusion::kLatentScale);
  return image::resize(small, small.width * kScale, small.height * kScale);
}

}  // namespace minnow::engine
