#include "engine/expected_time.h"

#include "base/file_watch.h"
#include "diffusion/step_time.h"
#include "engine/few_steps.h"

namespace minnow::engine {
namespace {

constexpr double kLongRenderSeconds = 30;
// No device is so slow that fewer take long, so they are not worth a measurement.
constexpr double kFewMultiplyAdds = 1e11;

std::string in_round_figures(double seconds) {
  if (seconds < 120) return fmt::format("{:.0f} seconds", std::max(seconds, 2.0));
  if (seconds < 2 * 3600) return fmt::format("{:.0f} minutes", seconds / 60);
  return fmt::format("{:.1f} hours", seconds / 3600);
}

}  // namespace

std::string expected_time(const diffusion::Pipeline& pipeline, const RenderRequest& request,
                          std::string_view fast_name, const CancelToken* cancel,
                          const diffusion::ResumePoint* resumed) {
  const diffusion::Request& first = request.first;
  const int pictures = request.count - (resumed != nullptr ? resumed->pictures_done : 0);
  const int steps =
      pictures * first.steps_to_run() - (resumed != nullptr ? resumed->steps_done : 0);
  const int passes = steps * (first.is_guided() ? 2 : 1);
  const Program& program = pipeline.denoiser().step_program();
  int64_t reference_rows = 0;
  for (const auto& picture : first.sources.references) {
    reference_rows += diffusion::grid_of(*picture).pixels();
  }
  const std::array<int64_t, 2> symbols{
      first.grid().pixels(),
      tokenize_prompt(pipeline.bundle(), first.prompt).rows() + reference_rows};
  // References go through the transformer once for each prompt, as so many rows of a picture do.
  const double reading = static_cast<double>(reference_rows) / static_cast<double>(symbols[0]);
  const double all_passes = passes + reading * (first.is_guided() ? 2 : 1);
  if (all_passes * diffusion::multiply_adds(program, symbols) < kFewMultiplyAdds) return {};
  const double each = pipeline.bundle().files->use([&] {
    return diffusion::expected_pass_seconds(program, symbols, pipeline.device(), cancel);
  });
  if (all_passes * each < kLongRenderSeconds) return {};

  std::string text = fmt::format("Expected time: {} {} for {} step{}",
                                 first.step_cache > 0 ? "at most about" : "about",
                                 in_round_figures(all_passes * each), steps, steps == 1 ? "" : "s");
  const int fast_passes =
      pictures * (kDefaultFastSteps - first.sources.steps_left_out(kDefaultFastSteps));
  const bool is_distilled =
      !first.schedule.sigmas.empty() || !pipeline.bundle().schedule.sigmas.empty();
  if (!is_distilled && fast_passes < passes) {
    text += fmt::format("; {} would take about {} for {}", fast_name,
                        in_round_figures((fast_passes + reading) * each), fast_passes);
  }
  return text;
}

}  // namespace minnow::engine
