#include "engine/tuning.h"

#include <algorithm>
#include <thread>

#include "base/cpu_features.h"
#include "base/files.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "engine/backends.h"
#include "engine/benchmark.h"
#include "engine/drafting.h"
#include "engine/known_drafters.h"
#include "tune/tuner.h"

namespace minnow::engine {
namespace {

constexpr double kTuningSeconds = 50;

class ModelRig final : public tune::Rig {
 public:
  ModelRig(const OpenedModel& opened, std::string name, const Monitor& monitor)
      : opened_(opened),
        name_(std::move(name)),
        quiet_{.on_warning = monitor.on_warning, .cancel = monitor.cancel} {}

  [[nodiscard]] tune::Speed measure(const tune::Trial& trial) override {
    load(trial);
    const BenchmarkResult result = benchmark(model_,
                                             {.prompt_tokens = trial.prompt_tokens,
                                              .decode_tokens = trial.decode_tokens,
                                              .repeat = trial.verify_rows > 0 ? 2 : 1,
                                              .verify_rows = trial.verify_rows,
                                              .head = trial.head},
                                             quiet_);
    const auto rate = [](const std::vector<double>& rates) { return rates.empty() ? 0 : rates[0]; };
    return {rate(result.prefill_rates), rate(result.decode_rates), result.verify_cost.value_or(0),
            result.head_cost, trial.head ? small_model_rate() : std::nullopt};
  }

  [[nodiscard]] double seconds() const override { return clock_.seconds(); }

 private:
  [[nodiscard]] std::optional<double> small_model_rate() const {
    const auto choice = choose_known_drafter(name_, model_->settings(), model_->facts());
    if (!choice || !choice->folder || choice->drafter->is_head) return std::nullopt;
    try {
      const auto small = load_small_model(*model_, choice->drafter->hub_name(), true, quiet_);
      return benchmark(small, {.prompt_tokens = 16, .decode_tokens = 16, .repeat = 1}, quiet_)
          .decode_rates[0];
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      quiet_.warn(fmt::format("the small model is not timed: {}", error.what()));
      return std::nullopt;
    }
  }

  void load(const tune::Trial& trial) {
    llm::Settings settings = model_ ? model_->settings() : opened_.settings;
    if (model_ && settings.backend == trial.backend && settings.threads == trial.threads &&
        settings.chunk == trial.chunk) {
      return;
    }
    model_.reset();  // There may not be memory for two.
    settings.backend = trial.backend;
    settings.threads = trial.threads;
    settings.chunk = trial.chunk;
    model_ = load::load_model(*opened_.source, settings, make_backend(trial.backend, trial.threads),
                              quiet_);
  }

  const OpenedModel& opened_;
  std::string name_;  // As the user gave it.
  Monitor quiet_;
  std::shared_ptr<const llm::Model> model_;
  Stopwatch clock_;
};

tune::Candidates candidates_for(const llm::Overrides& flags, const llm::Model& model) {
  const int cores = default_thread_count();
  const auto hardware_threads = static_cast<int>(
      std::min<unsigned>(std::thread::hardware_concurrency(), ThreadPool::kMaxThreads));
  tune::Candidates candidates{
      .backends = flags.backend ? std::vector{*flags.backend} : usable_backends(),
      .threads = flags.threads ? std::vector{model.backend()->threads()}
                               : tune::thread_counts(cores, hardware_threads),
      .chunks = {model.settings().chunk},
      .context = model.context()};
  for (const int64_t chunk : {512, 256, 128, 1024}) {
    if (!flags.chunk && chunk != candidates.chunks[0]) candidates.chunks.push_back(chunk);
  }
  return candidates;
}

}  // namespace

tune::Profile tune_model(ModelRequest request, const Monitor& monitor) {
  request.use_profile = false;
  const OpenedModel opened = open_model(request, monitor);
  // The first load may have to pack the weights, which is no part of the time allowed.
  const tune::Candidates candidates = candidates_for(request.flags, *opened.load(monitor));
  tune::Profile profile = tune::blank_profile(opened.files());
  if (profile.file.empty()) {
    throw Error(ErrorCode::kIo, "there is nowhere to keep a profile; set MINNOW_HOME");
  }
  make_folders(profile.file.parent_path());
  (void)AtomicFile(profile.file);  // Fails now, not in a minute, if it cannot be written.

  ModelRig rig(opened, request.model, monitor);
  tune::search(rig, candidates, kTuningSeconds, profile, monitor);
  tune::save_profile(profile);
  return profile;
}

}  // namespace minnow::engine
