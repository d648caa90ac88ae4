// Where the time of a denoising step, or of decoding, goes.

#include <algorithm>
#include <map>

#include "backends/cpu/cpu_backend.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "diffusion/pipeline.h"
#include "options.h"

namespace minnow::bench {
namespace {

class Profile {
 public:
  void add(const std::vector<StepTiming>& timings) {
    for (const StepTiming& timing : timings) {
      totals_[timing.op].calls += timing.calls;
      totals_[timing.op].seconds += timing.seconds;
    }
  }

  void print(std::string_view heading, FunctionRef<void()> work) {
    totals_.clear();
    const Stopwatch stopwatch;
    work();
    const double seconds = stopwatch.seconds();
    fmt::print("{}: {:.3f} s; peak memory so far {} MB\n", heading, seconds,
               peak_resident_memory() / 1'000'000);
    for (const auto& [op, total] : totals_) {
      fmt::print("  {:<16} {:5} calls {:8.3f} s {:5.1f}%\n", op, total.calls, total.seconds,
                 100 * total.seconds / seconds);
    }
  }

 private:
  std::map<std::string, StepTiming> totals_;
};

void run(Options& options) {
  const auto model = options.text("--model");
  const int64_t side = options.count("--size").value_or(512);
  const int threads = options.count("--threads").value_or(0);
  const int steps = options.count("--steps").value_or(2);
  const Precision precision = options.flag("--high") ? Precision::kHigh : Precision::kLow;
  const bool decodes = options.flag("--decode");
  options.finish();
  if (!model) throw Error(ErrorCode::kInvalidArgument, "--model is required");
  const diffusion::Request request{
      .prompt = "a red panda riding a blue bicycle", .width = side, .height = side};
  request.validate();

  Profile profile;
  const diffusion::Pipeline pipeline(
      diffusion::Bundle::open(*model),
      {.backend = make_cpu_backend({.threads = threads}),
       .precision = precision,
       .on_timings = [&](const std::vector<StepTiming>& timings) { profile.add(timings); }});
  const diffusion::Grid grid = request.grid();
  const auto latents =
      diffusion::normal_noise(0, grid.pixels() * pipeline.bundle().latent_channels);
  if (decodes) {
    return profile.print("Decoding", [&] { (void)pipeline.decoder().decode(latents, grid, {}); });
  }
  const diffusion::Conditioning text = pipeline.denoiser().condition(
      pipeline.encoder().encode(tokenize_prompt(pipeline.bundle(), request.prompt), {}), {});
  diffusion::Denoiser::Steps denoising(pipeline.denoiser(), text, grid);
  for (int step = 1; step <= steps; ++step) {
    profile.print(fmt::format("Step {}", step),
                  [&] { (void)denoising.velocity(latents, 1, nullptr); });
  }
}

}  // namespace
}  // namespace minnow::bench

int main(int argc, char** argv) {
  return minnow::bench::run_main(
      argc, argv,
      "minnow-image --model FOLDER [--size 512] [--steps 2] [--threads N] [--high] [--decode]",
      minnow::bench::run);
}
