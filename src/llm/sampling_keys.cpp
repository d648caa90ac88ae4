// Sampling::from_bundle().

#include <algorithm>
#include <charconv>
#include <string>

#include "base/json.h"
#include "llm/bundle.h"
#include "llm/sampling.h"

namespace minnow::llm {
namespace {

std::optional<Filter> filter_named(std::string_view name) {
  if (name == "topK" || name == "top_k") return Filter::kTopK;
  if (name == "topP" || name == "top_p") return Filter::kTopP;
  if (name == "minP" || name == "min_p") return Filter::kMinP;
  if (name == "tfs") return Filter::kTailFree;
  if (name == "typical") return Filter::kTypical;
  return std::nullopt;
}

bool is_step(std::string_view name) {
  return filter_named(name) || name == "penalty" || name == "temperature" || name == "greedy";
}

/// Reads the sampling keys, of which `sampler_type` and `mixed_samplers` say which count.
class SamplingKeys {
 public:
  SamplingKeys(const Bundle& bundle, const Monitor& monitor) : bundle_(bundle), monitor_(monitor) {
    list_steps();
  }

  [[nodiscard]] Sampling read() const {
    Sampling sampling;
    read_filters(sampling);
    read_penalties(sampling);
    read_bias(sampling.logit_bias);
    const bool draws = !steps_.empty() && steps_.back() != "greedy";
    if (bundle_.number("temperature") == 0.0) {
      sampling.drop_penalties();
    } else {
      const float temperature = value("temperature", draws, 1, 1);
      sampling.temperature = draws ? temperature : 0;
    }
    return sampling;
  }

 private:
  // Exporters that write no type predate the default of `mixed`; a user who adds a key means it.
  [[nodiscard]] std::string default_type() const {
    for (const char* key : {"mixed_samplers", "temperature", "top_k", "top_p", "min_p"}) {
      if (bundle_.find(key) != nullptr) return "mixed";
    }
    return "greedy";
  }

  void list_steps() {
    type_ = bundle_.text("sampler_type").value_or(default_type());
    if (type_ != "mixed" && !is_step(type_)) {
      bundle_.warn_ignored("sampler_type", fmt::format("there is no sampler '{:.60}'", type_),
                           monitor_);
      type_ = default_type();
    }
    const Json* listed = bundle_.find("mixed_samplers");
    if (type_ != "mixed") {
      if (listed != nullptr) bundle_.warn_ignored("mixed_samplers", unused_reason(), monitor_);
      steps_ = {type_};
      if (type_ == "penalty" && bundle_.text("penalty_sampler") != "temperature") {
        steps_.emplace_back("greedy");
      }
    } else if (listed == nullptr) {
      steps_ = {"topK", "tfs", "typical", "topP", "minP", "temperature"};
    } else {
      for (const Json& step : *listed) {
        if (step.is_string() && is_step(step.get_ref<const std::string&>())) {
          steps_.push_back(step.get<std::string>());
        } else {
          monitor_.warn(fmt::format("{}: {:.60} in 'mixed_samplers' is ignored: no such sampler",
                                    bundle_.source_of("mixed_samplers"), dump_json(step)));
        }
      }
    }
  }

  [[nodiscard]] std::string unused_reason() const {
    if (type_ == "mixed") return "'mixed_samplers' does not list its step";
    return fmt::format("the sampler type '{}' does not use it", type_);
  }

  // The key's value if its step is in use, else `off`.
  [[nodiscard]] float value(std::string_view key, bool used, float fallback, float off) const {
    const auto given = static_cast<float>(bundle_.number(key).value_or(used ? fallback : off));
    if (!used && given != off) bundle_.warn_ignored(key, unused_reason(), monitor_);
    return used ? given : off;
  }

  void read_filters(Sampling& sampling) const {
    std::vector<Filter> order;
    const auto listed = [&](Filter filter) { return std::ranges::count(order, filter) > 0; };
    for (const std::string& step : steps_) {
      const std::optional<Filter> filter = filter_named(step);
      if (filter && !listed(*filter)) order.push_back(*filter);
    }
    sampling.top_k = std::max(0, static_cast<int>(value("top_k", listed(Filter::kTopK), 40, 0)));
    sampling.top_p = value("top_p", listed(Filter::kTopP), 0.9F, 1);
    sampling.min_probability = value("min_p", listed(Filter::kMinP), 0.1F, 0);
    sampling.tail_free = value("tfs_z", listed(Filter::kTailFree), 1, 1);
    sampling.typical = value("typical", listed(Filter::kTypical), 1, 1);
    for (const Filter filter : sampling.order) {  // Flags may switch the others on.
      if (!listed(filter)) order.push_back(filter);
    }
    sampling.order = std::move(order);
  }

  void read_penalties(Sampling& sampling) const {
    const bool used = std::ranges::count(steps_, "penalty") > 0;
    // To MNN a penalty below 1, such as its former default of 0, means none.
    sampling.repeat_penalty =
        std::clamp(value("repetition_penalty", used, 1, 1), 1.0F, kMaxPenalty);
    sampling.presence_penalty = value("presence_penalty", used, 0, 0);
    sampling.frequency_penalty = value("frequency_penalty", used, 0, 0);
    sampling.ngram_factor = value("ngram_factor", used, 1, 1);
    sampling.penalty_window = static_cast<int>(bundle_.integer("penalty_window").value_or(0));
    sampling.ngram = static_cast<int>(bundle_.integer("n_gram").value_or(sampling.ngram));
  }

  // The key's list or object, if it has anything that is to be used.
  [[nodiscard]] const Json* token_table(std::string_view key) const {
    const Json* table = bundle_.find(key);
    if (table == nullptr || table->empty()) return nullptr;
    if (type_ != "mixed") bundle_.warn_ignored(key, unused_reason(), monitor_);
    return type_ == "mixed" ? table : nullptr;
  }

  void read_bias(LogitBias& bias) const {
    const auto add = [&](std::string_view key, const std::string& id_text,
                         std::optional<float> by) {
      TokenId id = -1;
      const char* end = id_text.data() + id_text.size();
      if (std::from_chars(id_text.data(), end, id).ptr == end && id >= 0 && by) {
        bias.emplace_back(id, *by);
      } else {
        monitor_.warn(fmt::format("{}: the entry {:.60} of '{}' is ignored: it is not a token id{}",
                                  bundle_.source_of(key), id_text, key,
                                  by ? "" : " with a number"));
      }
    };
    if (const Json* table = token_table("logit_bias")) {
      for (const auto& [id, by] : table->items()) {
        std::optional<float> amount;
        if (by.is_number()) amount = std::clamp<double>(by.get<double>(), -kMaxBias, kMaxBias);
        add("logit_bias", id, amount);
      }
    }
    if (const Json* table = token_table("banned_tokens")) {
      for (const Json& id : *table) add("banned_tokens", dump_json(id), kBanned);
    }
  }

  const Bundle& bundle_;
  const Monitor& monitor_;
  std::string type_;
  std::vector<std::string> steps_;
};

}  // namespace

Sampling Sampling::from_bundle(const Bundle& bundle, const Monitor& monitor) {
  return SamplingKeys(bundle, monitor).read();
}

}  // namespace minnow::llm
