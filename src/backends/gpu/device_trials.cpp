#include "backends/gpu/device_trials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/driver_support.h"
#include "backends/gpu/probes.h"
#include "backends/gpu/steps/step.h"
#include "base/environment.h"
#include "base/os/file.h"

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

// Runs a small transformer layer on a prompt, and then on a token. Then it chooses tokens.
void self_test(Backend& backend) {
  Probe probe = Probe::of_attention(backend);
  Probe reference = Probe::of_attention(*make_cpu_backend({.threads = 1}));
  for (const int64_t rows : {kMostDecodingRows + 1, int64_t{1}}) {
    if (!begins_like(outputs_of(probe, rows), outputs_of(reference, rows), kCacheTolerance)) {
      throw disagreement(backend, "its results");
    }
  }
  Probe choice = Probe::of_greedy_choice(backend);
  Probe right_choice = Probe::of_greedy_choice(*make_cpu_backend({.threads = 1}));
  if (outputs_of(choice, kCheckedDraftRows) != outputs_of(right_choice, kCheckedDraftRows)) {
    throw disagreement(backend, "the tokens that it chooses");
  }
}

// A variant that the driver cannot compile or run has lost.
template <typename Test>
bool passes(const Test& test) {
  try {
    return test();
  } catch (const Error&) {
    return false;
  }
}

/// What a variant bears on.
enum class Use : uint8_t { kDecoding, kPrompts, kLoading };

struct Trial {
  Use use;
  std::function<void(Variants&)> change;
};

// Exact variants come first, so that they are timed by themselves and also serve high precision.
std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  trials.reserve(2 * kGemvShapes.size());
  for (const GemvShape& shape : kGemvShapes) {
    trials.push_back({Use::kDecoding, [shape](Variants& all) { all.gemv = shape; }});
  }
  trials.push_back({Use::kDecoding, [](Variants& all) { all.subgroups = true; }});
  trials.push_back({Use::kDecoding, [](Variants& all) { all.gemv_images = true; }});
  trials.push_back({Use::kPrompts, [](Variants& all) { all.gemm_images = true; }});
  for (const GemvShape& shape : kGemvShapes) {
    trials.push_back({Use::kDecoding, [shape](Variants& all) { all.gemv_dots = shape; }});
  }
  for (const GemmKind kind : {GemmKind::kHalves, GemmKind::kDots, GemmKind::kMatrices}) {
    trials.push_back({Use::kPrompts, [kind](Variants& all) { all.gemm = kind; }});
  }
  trials.push_back({Use::kLoading, [](Variants& all) { all.mapped_weights = true; }});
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
    const auto run = [&](int64_t rows) {
      // A kernel that does nothing must not find the right results where it would leave its own.
      device_.variants = {};
      checked_.run(rows, true);
      device_.variants = variants;
      return outputs_of(checked_, rows);
    };
    const bool rounds =
        decodes ? variants.gemv_dots.has_value() : variants.gemm != GemmKind::kFloats;
    const Outputs found = run(decodes ? kCheckedDraftRows : kCheckedPromptRows);
    return begins_like(found, expected_, rounds ? kRoundedTolerance : kExactTolerance) &&
           (!decodes || begins_like(run(1), found, 0));
  }

  bool wins(const Variants& challenger, const Variants& holder, Use use) {
    if (!timed_) {
      device_.variants = holder;
      timed_ = Probe::for_timing(backend_);
    }
    if (use == Use::kLoading) return maps_well(challenger, holder);
    const bool decodes = use == Use::kDecoding;
    const int64_t prompt_rows = device_.info().kind == DeviceKind::kDiscrete ? 512 : kGemmSide;
    return time_ratio({challenger, *timed_}, {holder, *timed_}, decodes ? 1 : prompt_rows) <
               1 - kLeastGain &&
           agrees(challenger, decodes);
  }

 private:
  struct Side {
    const Variants& variants;
    Probe& probe;
  };

  // The two take turns, since a GPU's clock rises as it works.
  double time_ratio(const Side& challenger, const Side& holder, int64_t rows) {
    const auto time = [&](const Side& side, double& least) {
      device_.variants = side.variants;
      const double start = clock_();
      side.probe.run(rows);
      least = std::min(least, clock_() - start);
    };
    double of_challenger = std::numeric_limits<double>::infinity();
    double of_holder = of_challenger;
    // The first round compiles the kernels. Decoding is brief, and so noisier.
    for (int round = 0; round < (rows == 1 ? 3 : 1) * kTimedRounds; ++round) {
      time(challenger, of_challenger);
      time(holder, of_holder);
      if (round > 0 && of_challenger > 2 * of_holder) break;
    }
    return of_challenger / of_holder;
  }

  // Mapped weights save memory, so it is enough that they give the same bits and are no slower.
  bool maps_well(const Variants& challenger, const Variants& holder) {
    if (device_.cache_dir().empty()) return false;
    const std::filesystem::path folder = device_.cache_dir() / "probe";
    device_.variants = challenger;
    std::optional<Probe> mapped;
    const bool is_good = passes([&] {
      mapped = Probe::for_timing(backend_, folder);
      return time_ratio({challenger, *mapped}, {holder, *timed_}, 1) < 1 + kLeastGain &&
             outputs_of(*mapped, 1) == outputs_of(*timed_, 1);
    });
    mapped.reset();
    std::error_code ignored;
    os::remove_all(folder, ignored);
    return is_good;
  }

  Backend& backend_;
  Device& device_;
  const Clock& clock_;
  Probe checked_;
  Outputs expected_;
  std::optional<Probe> timed_;
};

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
      if (passes([&] { return judge.wins(challenger, best, trial.use); })) keep(challenger);
    }
    write_cached(device.cache_dir(), kTrialsEntry, std::to_string(trials.size()));
  }
  device.variants = best;
}

}  // namespace minnow::gpu
