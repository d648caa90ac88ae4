#include "convert/diffusion/own_schedule.h"

#include <cmath>

#include "convert/output_folder.h"
#include "diffusion/schedule.h"
#include "load/checkpoint/config.h"

namespace minnow::convert {
namespace {

constexpr const char* kSigmasKey = "sample_sigmas";

// The key that makes it other than Euler steps on shifted and stretched levels; else null.
const char* foreign_scheduler_key(const load::Config& scheduler) {
  constexpr const char* kEuler = "FlowMatchEulerDiscreteScheduler";
  if (scheduler.text("_class_name", kEuler) != kEuler) return "_class_name";
  for (const char* key : {"invert_sigmas", "stochastic_sampling", "use_beta_sigmas",
                          "use_exponential_sigmas", "use_karras_sigmas"}) {
    if (scheduler.flag(key, false)) return key;
  }
  const bool is_linear = scheduler.flag("use_dynamic_shifting", false) &&
                         scheduler.text("time_shift_type", "exponential") != "exponential";
  return is_linear ? "time_shift_type" : nullptr;
}

// The defaults are those of diffusers.
diffusion::Schedule shift_and_stretch(const load::Config& scheduler) {
  diffusion::Schedule schedule{.last_level =
                                   static_cast<float>(scheduler.number("shift_terminal", 0))};
  if (!scheduler.flag("use_dynamic_shifting", false)) {
    schedule.mu_at_256 = schedule.mu_at_8192 = std::log(scheduler.positive("shift", 1));
    return schedule;
  }
  const auto mu_at = [&](double pixels) {
    const double fewest = scheduler.number("base_image_seq_len", 256);
    return std::lerp(scheduler.number("base_shift", 0.5), scheduler.number("max_shift", 1.15),
                     (pixels - fewest) / (scheduler.number("max_image_seq_len", 4096) - fewest));
  };
  schedule.mu_at_256 = mu_at(256);
  schedule.mu_at_8192 = mu_at(8192);
  return schedule;
}

}  // namespace

std::string own_schedule(const std::filesystem::path& transformer) {
  const std::filesystem::path folder = resolved_folder(transformer);
  load::Config sampling = load::Config::read_if_present(folder / "sampling_config.json");
  std::filesystem::path scheduler_file = folder / "scheduler_config.json";
  const bool is_part =
      transformer.filename() == "transformer" || folder.filename() == "transformer";
  if (!sampling.has(kSigmasKey) && is_part) {
    // The part may be a link to elsewhere.
    const auto pipeline =
        (transformer.filename() == "transformer" ? transformer : folder).parent_path();
    sampling = load::Config::read_if_present(pipeline / "model_index.json");
    scheduler_file = pipeline / "scheduler" / "scheduler_config.json";
  }
  const load::Config scheduler = load::Config::read_if_present(scheduler_file);
  const std::vector<double> sigmas = sampling.numbers(kSigmasKey);
  const char* const foreign = foreign_scheduler_key(scheduler);
  // With no levels of its own, a model can take the default ones in place of its scheduler's.
  std::error_code ignored;
  if (sigmas.empty() && (foreign != nullptr || !exists(scheduler_file, ignored))) return {};
  if (foreign != nullptr) throw scheduler.unsupported(foreign, "only plain Euler steps can");

  diffusion::Schedule schedule = shift_and_stretch(scheduler);
  for (const double sigma : sigmas) schedule.sigmas.push_back(static_cast<float>(sigma));
  if (sigmas.size() > 1 && sigmas.back() == 0) schedule.sigmas.pop_back();
  try {
    schedule.validate("its levels");
  } catch (const Error& error) {
    throw sampling.fault(kSigmasKey, fmt::format("and the scheduler are wrong: {}", error.what()));
  }
  return schedule == diffusion::Schedule() ? "" : schedule.to_json();
}

}  // namespace minnow::convert
