#include "engine/rendering.h"

#include "base/environment.h"
#include "base/hash.h"
#include "engine/backends.h"

namespace minnow::engine {
namespace {

std::string digest_of(const std::vector<float>& values) {
  return fmt::format("{:016x}", hash_bytes(std::as_bytes(std::span(values))));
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
  if (with_prompts) settings.emplace_back("prompt", request.prompt);
  if (request.is_guided()) {
    if (with_prompts) settings.emplace_back("negative_prompt", request.negative_prompt);
    settings.emplace_back("true_cfg_scale", fmt::format("{}", request.guidance));
  }
  if (!pipeline.device().fuse) settings.emplace_back("fusion", "off");
  if (!request.latents.empty()) settings.emplace_back("latents", digest_of(request.latents));
  if (!request.prompt_states.empty()) {
    settings.emplace_back("prompt_embeds", digest_of(request.prompt_states));
  }
  return settings;
}

}  // namespace minnow::engine
