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
  apply_yarn_ramp(rotary.frequencies, {.theta = theta,
                                       .context = context,
                                       .factor = factor,
                                       .many_turns = scaling.positive("beta_fast", 32),
                                       .few_turns = scaling.positive("beta_slow", 1),
                                       .at_whole_pairs = scaling.flag("truncate", true)});
  const auto sharpening = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  const double above = scaling.number("mscale", 0);
  const double below = scaling.number("mscale_all_dim", 0);
  rotary.amplitude = static_cast<float>(scaling.positive(
      "attention_factor",
      above != 0 && below != 0 ? sharpening(above) / sharpening(below) : sharpening(1)));
}

// Each pair is slowed by a factor of its own, from one list for short texts and one for long ones.
void scale_longrope(Rotary& rotary, const Config& scaling, double context, double factor) {
  const auto slowed = [&](const char* key) {
    const std::vector<double> factors = scaling.numbers(key);
    std::vector<float> frequencies = rotary.frequencies;
    if (factors.size() != frequencies.size() || std::ranges::min(factors) <= 0) {
      throw scaling.fault(
          key, fmt::format("must have {} numbers above 0 for longrope", frequencies.size()));
    }
    for (size_t i = 0; i < factors.size(); ++i) slow_down(frequencies[i], factors[i], 1);
    return frequencies;
  };
  rotary.long_frequencies = slowed("long_factor");
  rotary.frequencies = slowed("short_factor");
  rotary.short_length = static_cast<int64_t>(std::clamp<double>(context, 2, 1 << 24));
  const double growth = std::log(std::max(factor, 1.0)) / std::log(rotary.short_length);
  rotary.amplitude =
      static_cast<float>(scaling.positive("attention_factor", std::sqrt(1 + growth)));
}

// Pairs take time, row and column in turn, until the sections for rows and columns are used up.
std::vector<int> interleaved_axes(const Config& scaling, int64_t pairs,
                                  const std::array<int64_t, 3>& usual_sections) {
  std::vector<int64_t> sections = scaling.integers("mrope_section");
  if (sections.empty()) sections.assign(usual_sections.begin(), usual_sections.end());
  if (sections.size() != 3) throw scaling.fault("mrope_section", "must have three entries");
  if (!scaling.flag("mrope_interleaved", true)) throw scaling.unsupported("mrope_interleaved");
  std::vector<int> axes(pairs);
  for (int i = 0; i < pairs; ++i) axes[i] = i / 3 < sections[i % 3] ? i % 3 : 0;
  return axes;
}

// A key may be beside the scaling, at the top of `config`, or in a `rope_parameters` of its own.
Config holder_of(const char* key, const Config& config, const Config& scaling) {
  if (scaling.has(key)) return scaling;
  return config.has(key) ? config : config.section("rope_parameters");
}

Rotary scaled_rotary(const Config& config, const Config& scaling, double theta, int64_t head_size,
                     const RotaryHabits& habits) {
  const auto holder = [&](const char* key) { return holder_of(key, config, scaling); };
  const char* const share_key = "partial_rotary_factor";
  const double share = holder(share_key).positive(share_key, habits.default_share);
  const auto pairs =
      static_cast<int64_t>(static_cast<double>(head_size) * std::min(share, 1.0)) / 2;
  if (share > 1 || pairs == 0) throw holder(share_key).unsupported(share_key);

  Rotary rotary{plain_frequencies(theta, pairs)};
  if (habits.default_sections) {
    rotary.axes = interleaved_axes(scaling, pairs, *habits.default_sections);
  }
  const char* const type_key = scaling.has("rope_type") ? "rope_type" : "type";
  const std::string type = scaling.text(type_key, "default");
  const char* const original_key = "original_max_position_embeddings";
  const auto longest = [&] { return config.positive("max_position_embeddings"); };
  const auto original = [&] {
    return holder(original_key).has(original_key) ? holder(original_key).positive(original_key)
                                                  : longest();
  };
  const auto stretch = [&] {
    return scaling.has("factor") ? scaling.positive("factor") : longest() / original();
  };
  if (type == "linear") {
    for (float& frequency : rotary.frequencies) slow_down(frequency, scaling.positive("factor"), 1);
  } else if (type == "llama3") {
    scale_llama3(rotary, scaling, original());
  } else if (type == "longrope" || type == "su" || (type == "yarn" && habits.yarn_is_longrope)) {
    scale_longrope(rotary, scaling, original(), stretch());
  } else if (type == "yarn") {
    scale_yarn(rotary, scaling, original(), stretch(), theta);
  } else if (type != "default") {
    throw scaling.unsupported(type_key, "RoPE scaling may be linear, llama3, yarn or longrope");
  }
  return rotary;
}

}  // namespace

void apply_yarn_ramp(std::span<float> frequencies, const YarnRamp& ramp) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(ramp.context / (times * kTurn)) / std::log(ramp.theta);
  };
  double first = pair_that_turns(ramp.many_turns);
  double last = pair_that_turns(ramp.few_turns);
  if (ramp.at_whole_pairs) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    slow_down(frequencies[i], ramp.factor,
              (static_cast<double>(i) - first) / (last == first ? 0.001 : last - first));
  }
}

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
  const char* const key = "rope_theta";
  const double theta = holder_of(key, config, scaling).positive(key, habits.default_theta);
  return scaled_rotary(config, scaling, theta, head_size, habits);
}

Rotary read_layer_rotary(const Config& config, int64_t head_size, const LayerRotary& kind) {
  const Config own = config.section("rope_parameters").section(kind.layer_type);
  const bool is_older = kind.takes_older_scaling && config.has("rope_scaling");
  const double theta =
      own.positive("rope_theta", config.positive(kind.older_theta, kind.default_theta));
  return scaled_rotary(config, is_older ? config.section("rope_scaling") : own, theta, head_size,
                       {});
}

bool lengthen_rotaries(std::span<Rotary> rotaries, int64_t context) {
  bool is_long = false;
  for (Rotary& rotary : rotaries) {
    if (rotary.long_frequencies.empty() || context <= rotary.short_length) continue;
    rotary.frequencies = rotary.long_frequencies;
    is_long = true;
  }
  return is_long;
}

std::optional<int64_t> short_context(std::span<const Rotary> rotaries) {
  for (const Rotary& rotary : rotaries) {
    if (!rotary.long_frequencies.empty()) return rotary.short_length;
  }
  return std::nullopt;
}

RotaryTables add_rotary_tables(GraphBuilder& builder, const Rotary& rotary, ValueId positions) {
  builder.set_name("rotary");
  MINNOW_ASSERT(!rotary.interleaved || rotary.axes.empty());
  std::vector<float> frequencies;
  for (const float frequency : rotary.frequencies) {
    frequencies.insert(frequencies.end(), rotary.interleaved ? 2 : 1, frequency);
  }
  const int64_t count = std::ssize(frequencies);
  ValueId places = builder.cast(positions, DType::kF32);
  if (rotary.axes.empty()) {
    places = builder.reshape(places, {-1, 1});
  } else {
    const ValueId axes = builder.ints({rotary.axes.begin(), rotary.axes.end()}, {count});
    places = builder.transpose(builder.gather(places, axes, 0), {1, 0});
  }
  const ValueId angles = builder.mul(places, builder.floats(std::move(frequencies), {count}));
  const auto table = [&](UnaryFn fn) {
    ValueId values = builder.unary(fn, angles);
    if (rotary.amplitude != 1) values = builder.mul(values, builder.scalar(rotary.amplitude));
    return rotary.interleaved ? values : builder.concat({values, values}, 1);
  };
  return {table(UnaryFn::kCos), table(UnaryFn::kSin), {.interleaved = rotary.interleaved}};
}

}  // namespace minnow::load
