#include "diffusion/schedule.h"

#include <cmath>
#include <utility>

#include "base/json.h"

namespace minnow::diffusion {
namespace {

constexpr int kScheduleVersion = 1;
constexpr double kLargestMu = 10;

}  // namespace

Schedule Schedule::as_given(std::vector<float> sigmas) {
  return {.sigmas = std::move(sigmas), .mu_at_256 = 0, .mu_at_8192 = 0, .last_level = 0};
}

Schedule Schedule::shifted(std::vector<float> sigmas) {
  return {.sigmas = std::move(sigmas), .last_level = 0};
}

Schedule Schedule::read(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return {};
  const Json stored = read_json_file(path, ErrorCode::kBadModel);
  try {
    if (stored.at("version") != kScheduleVersion) {
      throw Error(ErrorCode::kBadModel, "a later version of Minnow wrote it");
    }
    Schedule schedule{stored.at("sigmas").get<std::vector<float>>(),
                      stored.at("mu_at_256").get<double>(), stored.at("mu_at_8192").get<double>(),
                      stored.at("last_level").get<float>()};
    schedule.validate("'sigmas'");
    return schedule;
  } catch (const Json::exception&) {
    throw Error(ErrorCode::kBadModel,
                "{}: it needs the list 'sigmas', and the numbers 'version', 'mu_at_256', "
                "'mu_at_8192' and 'last_level'",
                path.string());
  } catch (const Error& error) {
    throw Error(ErrorCode::kBadModel, "{}: {}", path.string(), error.what());
  }
}

std::string Schedule::to_json() const {
  const Json stored{{"version", kScheduleVersion},
                    {"sigmas", sigmas},
                    {"mu_at_256", mu_at_256},
                    {"mu_at_8192", mu_at_8192},
                    {"last_level", last_level}};
  return dump_json(stored, 2) + "\n";
}

void Schedule::validate(std::string_view name) const {
  constexpr ErrorCode kCode = ErrorCode::kInvalidArgument;
  if (std::ssize(sigmas) > kMaxSteps) {
    throw Error(kCode, "{} has {} levels, and the limit is {}", name, sigmas.size(), kMaxSteps);
  }
  for (size_t i = 0; i < sigmas.size(); ++i) {
    if (!(sigmas[i] > 0) || sigmas[i] > 1) {
      throw Error(kCode, "{} must be above 0 and at most 1, not {}", name, sigmas[i]);
    }
    if (i > 0 && sigmas[i] >= sigmas[i - 1]) {
      throw Error(kCode, "{} must fall, but {} follows {}", name, sigmas[i], sigmas[i - 1]);
    }
  }
  const bool in_range = std::abs(mu_at_256) <= kLargestMu && std::abs(mu_at_8192) <= kLargestMu &&
                        last_level >= 0 && last_level < 1;
  if (!in_range) throw Error(kCode, "the schedule's shift or last level is out of range");
}

std::vector<float> noise_levels(int steps, int64_t latent_pixels, const Schedule& schedule) {
  MINNOW_ASSERT(schedule.sigmas.empty() || std::ssize(schedule.sigmas) == steps);
  const double mu = schedule.mu_at_256 + (schedule.mu_at_8192 - schedule.mu_at_256) *
                                             static_cast<double>(latent_pixels - 256) /
                                             (8192 - 256);
  const auto shift = static_cast<float>(std::exp(mu));
  std::vector<float> levels(steps + 1);
  for (int step = 0; step < steps; ++step) {
    const float sigma = schedule.sigmas.empty()
                            ? static_cast<float>(1 - static_cast<double>(step) / steps)
                            : schedule.sigmas[step];
    levels[step] = mu == 0 ? sigma : shift / (shift + (1 / sigma - 1));
  }
  // A single step that starts at 1 has nothing to stretch.
  if (schedule.last_level == 0 || levels[steps - 1] == 1) return levels;
  const float stretch = (1 - levels[steps - 1]) / (1 - schedule.last_level);
  for (int step = 0; step < steps; ++step) levels[step] = 1 - (1 - levels[step]) / stretch;
  return levels;
}

}  // namespace minnow::diffusion
