#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::diffusion {

constexpr int kMaxSteps = 1000;

/// A bundle whose model was not trained for the default schedule has its own in this file.
constexpr const char* kScheduleFile = "schedule.json";

/// How a render's noise levels are made. By default they are the base model's.
///
/// Each of `sigmas`, r, becomes e^mu / (e^mu + 1 / r - 1), and then all are stretched.
struct Schedule {
  /// One for each step. If empty, they fall evenly from 1, in any number of steps.
  std::vector<float> sigmas;
  /// It is linear in the picture's latent pixels: larger pictures spend more steps at high levels.
  double mu_at_256 = 0.5;
  double mu_at_8192 = 0.9;
  /// The level of the last step; 0 leaves the levels unstretched.
  float last_level = 0.02F;

  /// Neither shifted nor stretched.
  [[nodiscard]] static Schedule as_given(std::vector<float> sigmas);
  /// Shifted as the base model's are, but not stretched.
  [[nodiscard]] static Schedule shifted(std::vector<float> sigmas);

  /// The default if there is no such file. Throws, naming it, if it is damaged or of a later
  /// version.
  [[nodiscard]] static Schedule read(const std::filesystem::path& path);
  /// The text that read() takes.
  [[nodiscard]] std::string to_json() const;

  /// Throws kInvalidArgument unless the sigmas fall from at most 1 and stay above 0, and the other
  /// numbers are in range. The message calls the sigmas `name`.
  void validate(std::string_view name) const;

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

/// Flow matching's noise level before each step, and then 0. If the schedule has sigmas, `steps` is
/// their number.
[[nodiscard]] std::vector<float> noise_levels(int steps, int64_t latent_pixels,
                                              const Schedule& schedule = {});

}  // namespace minnow::diffusion
