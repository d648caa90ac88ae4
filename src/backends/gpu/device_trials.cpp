#include "backends/gpu/device_trials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/driver_support.h"
#include "backends/gpu/probes.h"
#include "backends/gpu/steps/step.h"
#include "base/environment.h"

namespace minnow::gpu {
namespace {

// Entries of the driver's cache. That the first exists means that the self-test passed. The second
// counts the trials that were begun, so that one that brings the driver down is not tried again.
constexpr const char* kVariantsEntry = "variants";
constexpr const char* kTrialsEntry = "trials";

// Errors, as parts of the largest result.
constexpr float kExactTolerance = 2e-4F;
constexpr float kCacheTolerance = 5e-3F;
constexpr float kRoundedTolerance = 3e-2F;

constexpr int64_t kCheckedPromptRows = kGemmSide + 3;
constexpr int64_t kCheckedDraftRows = 3;
constexpr int kTimedRounds = 5;
constexpr double kLeastGain = 0.03;  // Less may be noise.

using Outputs = std::vector<std::vector<float>>;

Outputs outputs_of(Probe& probe, int64_t rows) {
  probe.run(rows);
  return probe.outputs();
}

// Whether each of `found` is near the start of its `expected`.
bool begins_like(const Outputs& found, const Outputs& expected, float tolerance) {
  for (size_t i = 0; i < found.size(); ++i) {
    float largest = 0;
    for (const float value : expected[i]) largest = std::max(largest, std::abs(value));
    const auto close = [&](float a, float b) { return std::abs(a - b) <= tolerance * largest; };
    if (!std::equal(found[i].begin(), found[i].end(), expected[i].begin(), close)) return false;
  }
  return true;
}

Error disagreement(const Backend& backend, std::string_view what) {
  return {ErrorCode::kUnsupported,
          "{} failed its self-test: {} differ from the CPU's; update its driver", backend.device(),
          what};
}

// Runs a small transformer layer on a prompt, and then on a token.
void self_test(Backend& backend) {
  Probe probe = Probe::of_attention(backend);
  Probe reference = Probe::of_attention(*make_cpu_backend({.threads = 1}));
  for (const int64_t rows : {kMostDecodingRows + 1, int64_t{1}}) {
    if (!begins_like(outputs_of(probe, rows), outputs_of(reference, rows), kCacheTolerance)) {
      throw disagreement(backend, "its results");
    }
  }
}

/// A change to the variants, which bears on decoding or else on prompts.
struct Trial {
  bool decodes;
  std::function<void(Variants&)> change;
};

// Exact variants come first, so that they are timed by themselves and also serve high precision.
std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  trials.reserve(2 * kGemvShapes.size());
  for (const GemvShape& shape : kGemvShapes) {
    trials.push_back({true, [shape](Variants& all) { all.gemv = shape; }});
  }
  trials.push_back({true, [](Variants& all) { all.subgroups = true; }});
  trials.push_back({true, [](Variants& all) { all.gemv_images = true; }});
  trials.push_back({false, [](Variants& all) { all.gemm_images = true; }});
  for (const GemvShape& shape : kGemvShapes) {
    trials.push_back({true, [shape](Variants& all) { all.gemv_dots = shape; }});
  }
  for (const GemmKind kind : {GemmKind::kHalves, GemmKind::kDots, GemmKind::kMatrices}) {
    trials.push_back({false, [kind](Variants& all) { all.gemm = kind; }});
  }
  return trials;
}

/// Compares variants with the CPU and with each other. It leaves the device with any of them.
class Judge {
 public:
  Judge(Backend& backend, Device& device, const Clock& clock)
      : backend_(backend),
        device_(device),
        clock_(clock),
        checked_(Probe::of_products(backend, Precision::kLow)) {
    Probe reference = Probe::of_products(*make_cpu_backend({.threads = 1}), Precision::kHigh);
    expected_ = outputs_of(reference, kCheckedPromptRows);
  }

  /// In decoding, a row must also get the same bits alone as among drafts.
  bool agrees(const Variants& variants, bool decodes) {
    device_.variants = variants;
    const bool rounds =
        decodes ? variants.gemv_dots.has_value() : variants.gemm != GemmKind::kFloats;
    const Outputs found = outputs_of(checked_, decodes ? kCheckedDraftRows : kCheckedPromptRows);
    return begins_like(found, expected_, rounds ? kRoundedTolerance : kExactTolerance) &&
           (!decodes || begins_like(outputs_of(checked_, 1), found, 0));
  }

  /// The two take turns, since a GPU's clock rises as it works.
  bool is_faster(const Variants& challenger, const Variants& holder, bool decodes) {
    if (!timed_) timed_ = Probe::for_timing(backend_, Precision::kLow);
    const int64_t prompt_rows = device_.info().kind == DeviceKind::kDiscrete ? 512 : kGemmSide;
    const auto time = [&](const Variants& variants, double& least) {
      device_.variants = variants;
      const double start = clock_();
      timed_->run(decodes ? 1 : prompt_rows);
      least = std::min(least, clock_() - start);
    };
    double of_challenger = std::numeric_limits<double>::infinity();
    double of_holder = of_challenger;
    // The first round compiles the kernels. Decoding is brief, and so noisier.
    for (int round = 0; round < (decodes ? 3 : 1) * kTimedRounds; ++round) {
      time(challenger, of_challenger);
      time(holder, of_holder);
      if (round > 0 && of_challenger > 2 * of_holder) break;
    }
    return of_challenger < (1 - kLeastGain) * of_holder;
  }

 private:
  Backend& backend_;
  Device& device_;
  const Clock& clock_;
  Probe checked_;
  Outputs expected_;
  std::optional<Probe> timed_;
};

// A variant that the driver cannot compile or run has lost.
template <typename Test>
bool passes(const Test& test) {
  try {
    return test();
  } catch (const Error&) {
    return false;
  }
}

std::optional<Variants> remembered_variants(const Device& device) {
  const std::optional<std::string> words = read_cached(device.cache_dir(), kVariantsEntry);
  std::optional<Variants> variants;
  const auto can_be_used = [&] { return offers(device.info(), *(variants = variants_of(*words))); };
  return words && passes(can_be_used) ? variants : std::nullopt;
}

size_t trials_begun(const Device& device, size_t all) {
  const std::optional<std::string> text = read_cached(device.cache_dir(), kTrialsEntry);
  while (all > 0 && text != std::to_string(all)) --all;
  return all;
}

void use_named_variants(Backend& backend, Device& device, const Clock& clock,
                        std::string_view words) {
  const Variants variants = variants_of(words);
  if (!offers(device.info(), variants)) {
    throw Error(ErrorCode::kUnsupported, "{} lacks a feature that '{}' needs", device.info().name,
                words);
  }
  Judge judge(backend, device, clock);
  if (!judge.agrees(variants, true) || !judge.agrees(variants, false)) {
    throw disagreement(backend, fmt::format("the results of '{}'", words));
  }
}

}  // namespace

void choose_variants(Backend& backend, Device& device, const Clock& clock) {
  if (const std::string named = environment("MINNOW_GPU_VARIANTS").value_or(""); !named.empty()) {
    try {
      return use_named_variants(backend, device, clock, named);
    } catch (const Error& error) {
      throw error.within("MINNOW_GPU_VARIANTS");
    }
  }
  const std::vector<Trial> trials = all_trials();
  const std::optional<Variants> remembered = remembered_variants(device);
  Variants best = remembered.value_or(Variants());
  const auto keep = [&](const Variants& variants) {
    best = variants;
    write_cached(device.cache_dir(), kVariantsEntry, to_words(best));
  };
  if (!remembered) {
    self_test(backend);
    write_cached(device.cache_dir(), kTrialsEntry, "0");
    keep(best);
  }
  // The times of a device that only emulates a GPU are not worth their wait.
  const bool is_timed = device.info().kind != DeviceKind::kSoftware;
  size_t next = is_timed ? trials_begun(device, trials.size()) : trials.size();
  if (next < trials.size()) {
    Judge judge(backend, device, clock);
    const Variants start = starting_variants(device.info());
    if (!remembered && start != best && passes([&] { return judge.agrees(start, true); })) {
      keep(start);
    }
    for (; next < trials.size(); ++next) {
      const Trial& trial = trials[next];
      Variants challenger = best;
      trial.change(challenger);
      if (challenger == best || !offers(device.info(), challenger)) continue;
      write_cached(device.cache_dir(), kTrialsEntry, std::to_string(next + 1));
      const auto wins = [&] {
        return judge.is_faster(challenger, best, trial.decodes) &&
               judge.agrees(challenger, trial.decodes);
      };
      if (passes(wins)) keep(challenger);
    }
    write_cached(device.cache_dir(), kTrialsEntry, std::to_string(trials.size()));
  }
  device.variants = best;
}

}  // namespace minnow::gpu
