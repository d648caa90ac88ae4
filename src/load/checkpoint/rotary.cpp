#include "load/checkpoint/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace minnow::load {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Config scaling_of(const Config& config) {
  return config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

// Moves a frequency `share` of the way to its value slowed by `factor`.
void slow_down(float& frequency, double factor, double share) {
  share = std::clamp(share, 0.0, 1.0);
  frequency = static_cast<float>(frequency * (1 - share + share / factor));
}

// Pairs that turn few times within the original context are slowed; those that turn often are not.
void scale_llama3(Rotary& rotary, const Config& scaling, double context) {
  const double factor = scaling.positive("factor");
  const double few = scaling.positive("low_freq_factor");
  const double often = scaling.positive("high_freq_factor");
  if (often < few) throw scaling.fault("high_freq_factor", "is below 'low_freq_factor'");
  for (float& frequency : rotary.frequencies) {
    const double turns = context * frequency / kTurn;
    slow_down(frequency, factor, (often - turns) / std::max(often - few, 1e-9));
  }
}

// The same idea, but the ramp is linear in the pair's index, and the scores are made sharper.
void scale_yarn(Rotary& rotary, const Config& scaling, double context, double factor,
                double theta) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(context / (times * kTurn)) / std::log(theta);
  };
  double first = pair_that_turns(scaling.positive("beta_fast", 32));
  double last = pair_that_turns(scaling.positive("beta_slow", 1));
  if (scaling.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (size_t i = 0; i < rotary.frequencies.size(); ++i) {
    slow_down(rotary.frequencies[i], factor,
              (static_cast<double>(i) - first) / (last == first ? 0.001 : last - first));
  }
  const auto sharpening = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  const double above = scaling.number("mscale", 0);
  const double below = scaling.number("mscale_all_dim", 0);
  rotary.amplitude = static_cast<float>(scaling.positive(
      "attention_factor",
      above != 0 && below != 0 ? sharpening(above) / sharpening(below) : sharpening(1)));
}

// Pairs take time, row and column in turn, until the sections for rows and columns are used up.
std::vector<int> interleaved_axes(const Config& scaling, int64_t pairs) {
  std::vector<int64_t> sections = scaling.integers("mrope_section");
  if (sections.empty()) sections = {11, 11, 10};
  if (sections.size() != 3) throw scaling.fault("mrope_section", "must have three entries");
  if (!scaling.flag("mrope_interleaved", true)) throw scaling.unsupported("mrope_interleaved");
  std::vector<int> axes(pairs);
  for (int i = 0; i < pairs; ++i) axes[i] = i / 3 < sections[i % 3] ? i % 3 : 0;
  return axes;
}

}  // namespace

std::vector<float> plain_frequencies(double theta, int64_t pairs) {
  std::vector<float> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    frequencies[i] =
        static_cast<float>(std::pow(theta, -static_cast<double>(i) / static_cast<double>(pairs)));
  }
  return frequencies;
}

std::optional<int64_t> trained_length(const Config& config) {
  const char* const key = "max_position_embeddings";
  if (!config.has(key)) return std::nullopt;
  const int64_t stated = config.size(key);
  const Config scaling = scaling_of(config);
  const std::string type = scaling.text("rope_type", scaling.text("type", ""));
  const char* const original_key = "original_max_position_embeddings";
  const Config& holder = scaling.has(original_key) ? scaling : config;
  // Users are told to add YaRN and leave the length. With linear scaling and no original length,
  // the stated one is usually stretched already.
  if (type != "yarn" && (type != "linear" || !holder.has(original_key))) return stated;
  const double stretched =
      scaling.positive("factor", 1) * holder.positive(original_key, static_cast<double>(stated));
  return std::max(stated, static_cast<int64_t>(std::min<double>(stretched, 1 << 24)));
}

Rotary read_rotary(const Config& config, int64_t head_size, const RotaryHabits& habits) {
  const Config scaling = scaling_of(config);
  const auto holder = [&](const char* key) {
    if (scaling.has(key)) return Config(scaling);
    return config.has(key) ? config : config.section("rope_parameters");
  };
  const double theta = holder("rope_theta").positive("rope_theta", 10000);
  const char* const share_key = "partial_rotary_factor";
  const double share = holder(share_key).positive(share_key, habits.default_share);
  const auto pairs =
      static_cast<int64_t>(static_cast<double>(head_size) * std::min(share, 1.0)) / 2;
  if (share > 1 || pairs == 0) throw holder(share_key).unsupported(share_key);

  Rotary rotary{plain_frequencies(theta, pairs)};
  if (habits.three_axes) rotary.axes = interleaved_axes(scaling, pairs);
  const char* const type_key = scaling.has("rope_type") ? "rope_type" : "type";
  const std::string type = scaling.text(type_key, "default");
  const auto longest = [&] { return config.positive("max_position_embeddings"); };
  const auto original = [&] {
    const char* const key = "original_max_position_embeddings";
    return holder(key).has(key) ? holder(key).positive(key) : longest();
  };
  if (type == "linear") {
    for (float& frequency : rotary.frequencies) slow_down(frequency, scaling.positive("factor"), 1);
  } else if (type == "llama3") {
    scale_llama3(rotary, scaling, original());
  } else if (type == "yarn") {
    scale_yarn(rotary, scaling, original(),
               scaling.has("factor") ? scaling.positive("factor") : longest() / original(), theta);
  } else if (type != "default") {
    throw scaling.unsupported(type_key, "RoPE scaling may be linear, llama3 or yarn");
  }
  return rotary;
}

RotaryTables add_rotary_tables(GraphBuilder& builder, const Rotary& rotary, ValueId positions) {
  builder.set_name("rotary");
  const int64_t pairs = std::ssize(rotary.frequencies);
  ValueId places = builder.cast(positions, DType::kF32);
  if (rotary.axes.empty()) {
    places = builder.reshape(places, {-1, 1});
  } else {
    const ValueId axes = builder.ints({rotary.axes.begin(), rotary.axes.end()}, {pairs});
    places = builder.transpose(builder.gather(places, axes, 0), {1, 0});
  }
  const ValueId angles = builder.mul(places, builder.floats(rotary.frequencies, {pairs}));
  const auto table = [&](UnaryFn fn) {
    ValueId half = builder.unary(fn, angles);
    if (rotary.amplitude != 1) half = builder.mul(half, builder.scalar(rotary.amplitude));
    return builder.concat({half, half}, 1);
  };
  return {table(UnaryFn::kCos), table(UnaryFn::kSin)};
}

}  // namespace minnow::load
