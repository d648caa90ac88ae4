#include "load/mnn_bundle/sampling_keys.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "base/json.h"

namespace minnow::load {
namespace {

std::optional<llm::Filter> filter_named(std::string_view name) {
  if (name == "topK" || name == "top_k") return llm::Filter::kTopK;
  if (name == "topP" || name == "top_p") return llm::Filter::kTopP;
  if (name == "minP" || name == "min_p") return llm::Filter::kMinP;
  if (name == "tfs") return llm::Filter::kTailFree;
  if (name == "typical") return llm::Filter::kTypical;
  return std::nullopt;
}

bool is_step(std::string_view name) {
  return filter_named(name) || name == "penalty" || name == "temperature" || name == "greedy";
}

/// Reads the sampling keys. Under `mixed` and `penalty`, the types that exporters write, every key
/// counts, so that one which a user adds takes effect. Any other type is a user's choice of one
/// step, and the exporter's keys for the other steps are left unused.
class SamplingKeys {
 public:
  SamplingKeys(const Bundle& bundle, const Monitor& monitor) : bundle_(bundle), monitor_(monitor) {
    list_steps();
  }

  [[nodiscard]] llm::Sampling read() const {
    llm::Sampling sampling;
    read_filters(sampling);
    read_penalties(sampling);
    read_bias(sampling.logit_bias);
    const bool draws = this->draws();
    if (bundle_.number("temperature") == 0.0) {
      sampling.drop_penalties();
    } else {
      const float temperature = value("temperature", draws, 1);
      sampling.temperature = draws ? temperature : 0;
    }
    return sampling;
  }

 private:
  void list_steps() {
    const char* const fallback = bundle_.find("mixed_samplers") != nullptr ? "mixed" : "penalty";
    type_ = bundle_.text("sampler_type").value_or(fallback);
    if (type_ != "mixed" && !is_step(type_)) {
      bundle_.warn_ignored("sampler_type", fmt::format("there is no sampler '{:.60}'", type_),
                           monitor_);
      type_ = fallback;
    }
    const Json* listed = bundle_.find("mixed_samplers");
    if (!uses_every_key()) {
      if (listed != nullptr) bundle_.warn_ignored("mixed_samplers", unused_reason(), monitor_);
      steps_ = {type_};
    } else if (listed != nullptr) {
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

  [[nodiscard]] bool uses_every_key() const { return type_ == "mixed" || type_ == "penalty"; }

  [[nodiscard]] bool draws() const {
    if (!steps_.empty()) return steps_.back() != "greedy";
    if (type_ == "mixed") return true;
    if (const auto choice = bundle_.text("penalty_sampler")) return *choice == "temperature";
    const auto differs = [&](const char* key, double off) {
      return bundle_.number(key).value_or(off) != off;
    };
    return differs("temperature", 0) || differs("top_k", 0) || differs("top_p", 1) ||
           differs("min_p", 0) || differs("tfs_z", 1) || differs("typical", 1);
  }

  [[nodiscard]] std::string unused_reason() const {
    if (!uses_every_key()) return fmt::format("the sampler type '{}' does not use it", type_);
    return fmt::format("'{}' asks for the likeliest token",
                       steps_.empty() ? "penalty_sampler" : "mixed_samplers");
  }

  // The key's value if it is given and its step is in use, else `off`.
  [[nodiscard]] float value(std::string_view key, bool used, float off) const {
    const auto given = static_cast<float>(bundle_.number(key).value_or(off));
    if (!used && given != off) bundle_.warn_ignored(key, unused_reason(), monitor_);
    return used ? given : off;
  }

  void read_filters(llm::Sampling& sampling) const {
    std::vector<llm::Filter> order;
    const auto listed = [&](llm::Filter filter) { return std::ranges::count(order, filter) > 0; };
    for (const std::string& step : steps_) {
      const std::optional<llm::Filter> filter = filter_named(step);
      if (filter && !listed(*filter)) order.push_back(*filter);
    }
    // A filter that is named with no value takes MNN's.
    const auto setting = [&](llm::Filter filter, std::string_view key, float usual, float off) {
      if (listed(filter) && bundle_.find(key) == nullptr) return usual;
      return value(key, listed(filter) || uses_every_key(), off);
    };
    sampling.top_k = std::max(0, static_cast<int>(setting(llm::Filter::kTopK, "top_k", 40, 0)));
    sampling.top_p = setting(llm::Filter::kTopP, "top_p", 0.9F, 1);
    sampling.min_probability = setting(llm::Filter::kMinP, "min_p", 0.1F, 0);
    sampling.tail_free = setting(llm::Filter::kTailFree, "tfs_z", 1, 1);
    sampling.typical = setting(llm::Filter::kTypical, "typical", 1, 1);
    for (const llm::Filter filter : sampling.order) {  // Keys and flags may switch the others on.
      if (!listed(filter)) order.push_back(filter);
    }
    sampling.order = std::move(order);
  }

  void read_penalties(llm::Sampling& sampling) const {
    const bool used = uses_every_key();
    // To MNN a penalty below 1, such as its former default of 0, means none.
    sampling.repeat_penalty =
        std::clamp(value("repetition_penalty", used, 1), 1.0F, llm::kMaxPenalty);
    sampling.presence_penalty = value("presence_penalty", used, 0);
    sampling.frequency_penalty = value("frequency_penalty", used, 0);
    sampling.ngram_factor = value("ngram_factor", used, 1);
    sampling.penalty_window = static_cast<int>(bundle_.integer("penalty_window").value_or(0));
    sampling.ngram = static_cast<int>(bundle_.integer("n_gram").value_or(sampling.ngram));
  }

  // The key's list or object, if it has anything that is to be used.
  [[nodiscard]] const Json* token_table(std::string_view key) const {
    const Json* table = bundle_.find(key);
    if (table == nullptr || table->empty()) return nullptr;
    if (!uses_every_key()) bundle_.warn_ignored(key, unused_reason(), monitor_);
    return uses_every_key() ? table : nullptr;
  }

  void read_bias(llm::LogitBias& bias) const {
    const auto add = [&](std::string_view key, const std::string& id_text,
                         std::optional<float> by) {
      text::TokenId id = -1;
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
        if (by.is_number())
          amount = std::clamp<double>(by.get<double>(), -llm::kMaxBias, llm::kMaxBias);
        add("logit_bias", id, amount);
      }
    }
    if (const Json* table = token_table("banned_tokens")) {
      for (const Json& id : *table) add("banned_tokens", dump_json(id), llm::kBanned);
    }
  }

  const Bundle& bundle_;
  const Monitor& monitor_;
  std::string type_;
  std::vector<std::string> steps_;
};

}  // namespace

llm::Sampling read_sampling_keys(const Bundle& bundle, const Monitor& monitor) {
  return SamplingKeys(bundle, monitor).read();
}

}  // namespace minnow::load
