#include "llm/settings.h"

#include <algorithm>
#include <charconv>

#include "base/checked.h"
#include "base/environment.h"
#include "base/json.h"
#include "base/thread_pool.h"

namespace minnow::llm {
namespace {

constexpr int64_t kMaxChunk = 16384;
constexpr int64_t kExportersThreadCount = 4;

void validate(const Overrides& overrides) {
  require_within("threads", overrides.threads, 0, ThreadPool::kMaxThreads);
  require_within("context", overrides.context, 1, kDefaultSymbolMax);
  require_within("chunk", overrides.chunk, 1, kMaxChunk);
  require_within("image_pixels", overrides.image_pixels, 1, INT32_MAX);
  require_within("draft_depth", overrides.draft_depth, 1, kMaxDraftDepth);
  require_within("max_tokens", overrides.max_tokens, 0, INT64_MAX);
}

Precision parse_precision(std::string_view name) {
  if (name == "high") return Precision::kHigh;
  if (name == "low") return Precision::kLow;
  throw Error(ErrorCode::kInvalidArgument, "precision must be high or low, not '{}'", name);
}

CacheType parse_cache_type(std::string_view name) {
  if (name == "f32") return CacheType::kF32;
  if (name == "f16") return CacheType::kF16;
  if (name == "int8") return CacheType::kI8;
  throw Error(ErrorCode::kInvalidArgument, "kv must be f16, int8 or f32, not '{}'", name);
}

std::optional<double> parse_rope_scaling(std::string_view text) {
  constexpr std::string_view kKind = "llama3:";
  if (text == "auto") return std::nullopt;
  if (text == "none") return 0;
  double factor = 0;
  const char* end = text.data() + text.size();
  if (!text.starts_with(kKind) ||
      std::from_chars(text.data() + kKind.size(), end, factor).ptr != end ||
      !(factor >= 1 && factor <= 1024)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "rope_scaling must be auto, none, or llama3:FACTOR with a factor from 1 to 1024 (32 for "
        "Llama 3.2, 8 for Llama 3.1), not '{}'",
        text);
  }
  return factor;
}

/// A bundle's run keys, in the terms of Minnow's own flags.
class BundleKeys {
 public:
  BundleKeys(const Bundle& bundle, const Monitor& monitor) : bundle_(bundle), monitor_(monitor) {}

  [[nodiscard]] Overrides read() const {
    if (bundle_.integer("thread_num").value_or(kExportersThreadCount) != kExportersThreadCount) {
      bundle_.warn_ignored("thread_num", "use --threads", monitor_);
    }
    Overrides keys;
    keys.backend =
        translate("backend_type", {{"cpu", "cpu"}, {"opencl", "opencl"}, {"vulkan", "vulkan"}});
    keys.precision = translate("precision", {{"high", "high"}, {"normal", "low"}, {"low", "low"}});
    keys.draft = translate("speculative_type", {{"mtp", "mtp"}, {"lookahead", "lookup"}});
    if (bundle_.integer("attention_mode").value_or(0) % 8 != 0) keys.kv = "int8";
    if (const auto chunk = bundle_.integer("chunk"); chunk > 0) {
      keys.chunk = std::min(*chunk, kMaxChunk);
    }
    if (const auto depth = bundle_.integer("draft_predict_length")) {
      keys.draft_depth = static_cast<int>(std::min<int64_t>(*depth, kMaxDraftDepth));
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

/// Picks each setting from the strongest layer that has it, and reports the choice.
struct Layers {
  const Overrides& flags;
  const Overrides& profile;
  const Overrides& bundle;
  std::vector<Setting>& report;

  template <typename T>
  std::optional<T> find(std::string name, std::optional<T> Overrides::* member,
                        std::string unset) const {
    for (const auto& [layer, origin] :
         {std::pair(&flags, Origin::kFlag), std::pair(&profile, Origin::kProfile),
          std::pair(&bundle, Origin::kBundle)}) {
      if (const std::optional<T>& value = layer->*member) {
        report.push_back({std::move(name), fmt::format("{}", *value), origin});
        return value;
      }
    }
    report.push_back({std::move(name), std::move(unset), Origin::kDefault});
    return std::nullopt;
  }

  template <typename T>
  T pick(std::string name, std::optional<T> Overrides::* member,
         const std::type_identity_t<T>& fallback) const {
    return find(std::move(name), member, fmt::format("{}", fallback)).value_or(fallback);
  }
};

void report_sampling(Settings& settings, const Bundle& bundle) {
  const Sampling plain;
  const Sampling& used = settings.sampling;
  const auto add = [&](const char* name, auto member) {
    const Origin origin = used.*member == plain.*member ? Origin::kDefault : Origin::kBundle;
    settings.report.push_back({name, fmt::format("{}", used.*member), origin});
  };
  // For what no flag can give.
  const auto add_if_used = [&](const char* name, auto member) {
    if (used.*member != plain.*member) add(name, member);
  };
  add("temperature", &Sampling::temperature);
  // A type may ask for greedy choice, which is also the default.
  if (bundle.find("sampler_type") != nullptr) settings.report.back().origin = Origin::kBundle;
  add("top_k", &Sampling::top_k);
  add("top_p", &Sampling::top_p);
  add("min_p", &Sampling::min_p);
  add_if_used("min_probability", &Sampling::min_probability);
  add_if_used("tail_free", &Sampling::tail_free);
  add_if_used("typical", &Sampling::typical);
  add("repeat_penalty", &Sampling::repeat_penalty);
  add("presence_penalty", &Sampling::presence_penalty);
  add("frequency_penalty", &Sampling::frequency_penalty);
  add_if_used("penalty_window", &Sampling::penalty_window);
  add_if_used("ngram", &Sampling::ngram);
  add_if_used("ngram_factor", &Sampling::ngram_factor);
  if (!used.logit_bias.empty()) {
    settings.report.push_back(
        {"logit_bias", fmt::format("{} tokens", used.logit_bias.size()), Origin::kBundle});
  }
}

// The keys that only a bundle can set.
void read_prompt_keys(Settings& settings, const Bundle& bundle) {
  settings.system_prompt = bundle.text("system_prompt").value_or("");
  settings.use_template = bundle.flag("use_template").value_or(true);
  for (const char* key : {"system_prompt", "use_template"}) {
    if (const Json* value = bundle.find(key)) {
      settings.report.push_back({key, dump_json(*value), Origin::kBundle});
    }
  }
  // Reuse changes no result, so there is no reason to honour a request to go without.
  const bool asked = bundle.flag("reuse_kv").value_or(false);
  settings.report.push_back({"reuse_kv", "true", asked ? Origin::kBundle : Origin::kDefault});
}

}  // namespace

std::string_view name_of(Origin origin) {
  constexpr std::string_view kNames[] = {"default", "bundle", "profile", "flag"};
  return kNames[static_cast<int>(origin)];
}

Settings resolve_settings(const Bundle& bundle, const Overrides& flags, const Overrides& profile,
                          const Monitor& monitor) {
  validate(flags);
  validate(profile);
  Settings settings;
  Overrides stored = BundleKeys(bundle, monitor).read();
  const Layers layers{flags, profile, stored, settings.report};

  settings.backend = layers.pick("backend", &Overrides::backend, settings.backend);
  settings.threads = layers.find("threads", &Overrides::threads, "auto").value_or(0);
  settings.precision = parse_precision(layers.pick("precision", &Overrides::precision, "low"));
  const bool exact = settings.precision == Precision::kHigh;
  if (exact && flags.precision) stored.kv.reset();  // The flag asks for the reference.
  settings.cache_type = parse_cache_type(layers.pick("kv", &Overrides::kv, exact ? "f32" : "f16"));
  settings.context = layers.find("context", &Overrides::context, "auto").value_or(0);
  settings.chunk = layers.pick("chunk", &Overrides::chunk, settings.chunk);
  settings.fuse = layers.pick("fuse", &Overrides::fuse, settings.fuse);
  const bool repairs = layers.pick("repairs", &Overrides::repairs, true);
  settings.llama3_rope_factor = parse_rope_scaling(
      layers.pick("rope_scaling", &Overrides::rope_scaling, repairs ? "auto" : "none"));
  settings.scales_only_llama3 = flags.for_many_models;
  settings.image_pixels = layers.find("image_pixels", &Overrides::image_pixels, "auto").value_or(0);
  settings.draft = layers.pick("draft", &Overrides::draft, settings.draft);
  settings.draft_depth = layers.find("draft_depth", &Overrides::draft_depth, "auto").value_or(0);
  settings.max_tokens = layers.pick("max_tokens", &Overrides::max_tokens, settings.max_tokens);
  settings.thinking = layers.find("thinking", &Overrides::thinking, "auto");
  read_prompt_keys(settings, bundle);

  settings.sampling = Sampling::from_bundle(bundle, monitor);
  report_sampling(settings, bundle);

  if (const auto home = minnow_home(); !home.empty()) settings.cache_dir = home / "packed";
  return settings;
}

}  // namespace minnow::llm
