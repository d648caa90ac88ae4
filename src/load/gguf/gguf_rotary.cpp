#include "load/gguf/gguf_rotary.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "load/gguf/gguf_tensors.h"

namespace minnow::load {
namespace {

constexpr const char* kScalingKey = "rope.scaling.type";

// Old files have another name for it, and 0 for none.
double stretch_of(const Config& config) {
  const char* const key =
      config.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  return config.number(key, 0) == 0 ? 1 : config.positive(key);
}

int64_t original_length(const Config& config) {
  const char* const key = "rope.scaling.original_context_length";
  return config.size(config.has(key) ? key : "context_length");
}

// Each frequency over its factor in the tensor `name`.
std::vector<float> slowed_by(const GgufModel& model, const char* name,
                             std::vector<float> frequencies) {
  const std::vector<float> factors = read_gguf_floats(model.file, name, {std::ssize(frequencies)});
  if (std::ranges::min(factors) <= 0) {
    throw Error(ErrorCode::kBadModel, "{}: the tensor '{}' must have factors above 0",
                model.file.path().string(), name);
  }
  for (size_t i = 0; i < factors.size(); ++i) frequencies[i] /= factors[i];
  return frequencies;
}

void stretch_by_yarn(const Config& config, double theta, Rotary& rotary) {
  const double factor = stretch_of(config);
  apply_yarn_ramp(rotary.frequencies,
                  {.theta = theta,
                   .context = static_cast<double>(original_length(config)),
                   .factor = factor,
                   .many_turns = config.positive("rope.scaling.yarn_beta_fast", 32),
                   .few_turns = config.positive("rope.scaling.yarn_beta_slow", 1)});
  const double growth = 0.1 * std::log(std::max(factor, 1.0));
  const double damping = 1 + growth * config.number("rope.scaling.yarn_log_multiplier", 0);
  rotary.amplitude *=
      static_cast<float>(config.positive("rope.scaling.yarn_attn_factor", (1 + growth) / damping));
}

}  // namespace

Rotary read_gguf_rotary(const GgufModel& model, int64_t head_size, double usual_theta) {
  const Config& config = model.network;
  const char* const size_key = "rope.dimension_count";
  const int64_t turned = config.size(size_key, head_size);
  if (turned > head_size || turned % 2 != 0) throw config.unsupported(size_key);
  const double theta = config.positive("rope.freq_base", usual_theta);
  Rotary rotary{.frequencies = plain_frequencies(theta, turned / 2),
                .amplitude = static_cast<float>(config.positive("rope.scaling.attn_factor", 1))};

  const std::string type = config.text(kScalingKey, "linear");
  if (type == "linear") {
    const double factor = stretch_of(config);
    for (float& frequency : rotary.frequencies) frequency = static_cast<float>(frequency / factor);
  } else if (type == "yarn") {
    stretch_by_yarn(config, theta, rotary);
  } else if (type != "none" && type != "longrope") {
    throw config.unsupported(kScalingKey, "RoPE scaling may be linear, yarn or longrope");
  }

  if (model.file.find("rope_freqs.weight") != nullptr) {
    rotary.frequencies = slowed_by(model, "rope_freqs.weight", rotary.frequencies);
  } else if (model.file.find("rope_factors_long.weight") != nullptr) {
    rotary.long_frequencies = slowed_by(model, "rope_factors_long.weight", rotary.frequencies);
    rotary.frequencies = slowed_by(model, "rope_factors_short.weight", rotary.frequencies);
    rotary.short_length = std::max<int64_t>(original_length(config), 2);
  }
  return rotary;
}

std::optional<int64_t> gguf_trained_length(const Config& network) {
  if (!network.has("context_length")) return std::nullopt;
  const int64_t stated = network.size("context_length");
  if (network.text(kScalingKey, "") != "yarn") return stated;
  // Users are told to add YaRN and leave the length.
  const double stretched = stretch_of(network) * static_cast<double>(original_length(network));
  return std::max(stated, static_cast<int64_t>(std::min<double>(stretched, 1 << 24)));
}

}  // namespace minnow::load
