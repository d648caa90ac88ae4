#include "load/sampling_report.h"

#include <fmt/format.h>

namespace minnow::load {

void report_sampling(llm::StoredSettings& settings, bool states_temperature) {
  const llm::Sampling plain;
  const llm::Sampling& used = settings.sampling;
  const auto add = [&](const char* name, auto member) {
    const llm::Origin origin =
        used.*member == plain.*member ? llm::Origin::kDefault : llm::Origin::kFiles;
    settings.report.push_back({name, fmt::format("{}", used.*member), origin});
  };
  // For what no flag can give.
  const auto add_if_used = [&](const char* name, auto member) {
    if (used.*member != plain.*member) add(name, member);
  };
  add("temperature", &llm::Sampling::temperature);
  if (states_temperature) settings.report.back().origin = llm::Origin::kFiles;
  add("top_k", &llm::Sampling::top_k);
  add("top_p", &llm::Sampling::top_p);
  add("min_p", &llm::Sampling::min_p);
  add_if_used("min_probability", &llm::Sampling::min_probability);
  add_if_used("tail_free", &llm::Sampling::tail_free);
  add_if_used("typical", &llm::Sampling::typical);
  add("repeat_penalty", &llm::Sampling::repeat_penalty);
  add("presence_penalty", &llm::Sampling::presence_penalty);
  add("frequency_penalty", &llm::Sampling::frequency_penalty);
  add_if_used("penalty_window", &llm::Sampling::penalty_window);
  add_if_used("ngram", &llm::Sampling::ngram);
  add_if_used("ngram_factor", &llm::Sampling::ngram_factor);
  if (!used.logit_bias.empty()) {
    settings.report.push_back(
        {"logit_bias", fmt::format("{} tokens", used.logit_bias.size()), llm::Origin::kFiles});
  }
}

}  // namespace minnow::load
