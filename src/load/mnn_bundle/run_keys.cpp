#include "load/mnn_bundle/run_keys.h"

#include <algorithm>

#include "base/json.h"
#include "load/mnn_bundle/sampling_keys.h"

namespace minnow::load {
namespace {

constexpr int64_t kExportersThreadCount = 4;

/// A bundle's run keys, in the terms of Minnow's own flags.
class BundleKeys {
 public:
  BundleKeys(const Bundle& bundle, const Monitor& monitor) : bundle_(bundle), monitor_(monitor) {}

  [[nodiscard]] llm::Overrides read() const {
    if (bundle_.integer("thread_num").value_or(kExportersThreadCount) != kExportersThreadCount) {
      bundle_.warn_ignored("thread_num", "use --threads", monitor_);
    }
    llm::Overrides keys;
    keys.backend =
        translate("backend_type", {{"cpu", "cpu"}, {"opencl", "opencl"}, {"vulkan", "vulkan"}});
    keys.precision = translate("precision", {{"high", "high"}, {"normal", "low"}, {"low", "low"}});
    keys.draft = translate("speculative_type", {{"mtp", "mtp"}, {"lookahead", "lookup"}});
    if (bundle_.integer("attention_mode").value_or(0) % 8 != 0) keys.kv = "int8";
    if (const auto chunk = bundle_.integer("chunk"); chunk > 0) {
      keys.chunk = std::min(*chunk, llm::kMaxChunk);
    }
    if (const auto depth = bundle_.integer("draft_predict_length")) {
      keys.draft_depth = static_cast<int>(std::min<int64_t>(*depth, llm::kMaxDraftDepth));
    }
    // An exporter's limit is the model's own, and far above a useful budget.
    if (bundle_.is_users_key("image_max_pixels")) {
      keys.image_pixels = bundle_.integer("image_max_pixels");
    }
    if (const auto limit = bundle_.integer("max_new_tokens"); limit > 0) keys.max_tokens = limit;
    const Json::json_pointer thinking("/jinja/context/enable_thinking");
    if (bundle_.config().contains(thinking) && bundle_.config()[thinking].is_boolean()) {
      keys.thinking = bundle_.config()[thinking].get<bool>();
    }
    return keys;
  }

 private:
  using Names = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  [[nodiscard]] std::optional<std::string> translate(std::string_view key, Names names) const {
    const std::string given = bundle_.text(key).value_or("");
    for (const auto& [theirs, ours] : names) {
      if (given == theirs) return std::string(ours);
    }
    if (!given.empty())
      bundle_.warn_ignored(key, fmt::format("Minnow has no '{:.60}'", given), monitor_);
    return std::nullopt;
  }

  const Bundle& bundle_;
  const Monitor& monitor_;
};

void report_sampling(llm::StoredSettings& settings, const Bundle& bundle) {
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
  // A type may ask for greedy choice, which is also the default.
  if (bundle.find("sampler_type") != nullptr) settings.report.back().origin = llm::Origin::kFiles;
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

// The keys that only a bundle can set.
void read_prompt_keys(llm::StoredSettings& settings, const Bundle& bundle) {
  settings.system_prompt = bundle.text("system_prompt").value_or("");
  settings.use_template = bundle.flag("use_template").value_or(true);
  for (const char* key : {"system_prompt", "use_template"}) {
    if (const Json* value = bundle.find(key)) {
      settings.report.push_back({key, dump_json(*value), llm::Origin::kFiles});
    }
  }
  // Reuse changes no result, so there is no reason to honour a request to go without.
  const bool asked = bundle.flag("reuse_kv").value_or(false);
  settings.report.push_back(
      {"reuse_kv", "true", asked ? llm::Origin::kFiles : llm::Origin::kDefault});
}

}  // namespace

llm::StoredSettings read_run_keys(const Bundle& bundle, const Monitor& monitor) {
  llm::StoredSettings settings{.overrides = BundleKeys(bundle, monitor).read()};
  read_prompt_keys(settings, bundle);
  settings.sampling = read_sampling_keys(bundle, monitor);
  report_sampling(settings, bundle);
  return settings;
}

}  // namespace minnow::load
