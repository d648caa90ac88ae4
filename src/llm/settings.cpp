#include "llm/settings.h"

#include "base/checked.h"
#include "base/decimal.h"
#include "base/environment.h"
#include "base/thread_pool.h"

namespace minnow::llm {
namespace {

void validate(const Overrides& overrides) {
  require_within("threads", overrides.threads, 0, ThreadPool::kMaxThreads);
  require_within("context", overrides.context, 1, kDefaultSymbolMax);
  require_within("chunk", overrides.chunk, 1, kMaxChunk);
  require_within("image_pixels", overrides.image_pixels, 1, INT32_MAX);
  require_within("draft_depth", overrides.draft_depth, 1, kMaxDraftDepth);
  require_within("max_tokens", overrides.max_tokens, 0, INT64_MAX);
  require_within("prompt_cache_mb", overrides.prompt_cache_mb, 1, INT32_MAX);
  if (overrides.prompt_cache == "" || (overrides.prompt_cache_mb && !overrides.prompt_cache)) {
    throw Error(ErrorCode::kInvalidArgument,
                "the prompt cache needs the name of a folder, as in --prompt-cache DIR");
  }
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
      from_decimal(text.data() + kKind.size(), end, factor).ptr != end ||
      !(factor >= 1 && factor <= 1024)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        "rope_scaling must be auto, none, or llama3:FACTOR with a factor from 1 to 1024 (32 for "
        "Llama 3.2, 8 for Llama 3.1), not '{}'",
        text);
  }
  return factor;
}

/// Picks each setting from the strongest layer that has it, and reports the choice.
struct Layers {
  const Overrides& flags;
  const Overrides& profile;
  const Overrides& stored;
  std::vector<Setting>& report;

  template <typename T>
  std::pair<std::optional<T>, Origin> strongest(std::optional<T> Overrides::* member) const {
    if (flags.*member) return {flags.*member, Origin::kFlag};
    if (profile.*member) return {profile.*member, Origin::kProfile};
    return {stored.*member, stored.*member ? Origin::kFiles : Origin::kDefault};
  }

  template <typename T>
  std::optional<T> find(std::string name, std::optional<T> Overrides::* member,
                        std::string unset) const {
    const auto [value, origin] = strongest(member);
    report.push_back(
        {std::move(name), value ? fmt::format("{}", *value) : std::move(unset), origin});
    return value;
  }

  template <typename T>
  T pick(std::string name, std::optional<T> Overrides::* member,
         const std::type_identity_t<T>& fallback) const {
    return find(std::move(name), member, fmt::format("{}", fallback)).value_or(fallback);
  }
};

}  // namespace

std::string_view name_of(Origin origin) {
  constexpr std::string_view kNames[] = {"default", "bundle", "profile", "flag"};
  return kNames[static_cast<int>(origin)];
}

Settings resolve_settings(StoredSettings stored, const Overrides& flags, const Overrides& profile) {
  validate(flags);
  validate(profile);
  Settings settings;
  const Layers layers{flags, profile, stored.overrides, settings.report};

  settings.backend = layers.pick("backend", &Overrides::backend, settings.backend);
  settings.threads = layers.find("threads", &Overrides::threads, "auto").value_or(0);
  if (profile.decode_threads && !flags.threads) {
    settings.decode_threads = layers.pick("decode_threads", &Overrides::decode_threads, 0);
  }
  settings.precision = parse_precision(layers.pick("precision", &Overrides::precision, "low"));
  const bool exact = settings.precision == Precision::kHigh;
  if (exact && flags.precision) stored.overrides.kv.reset();  // The flag asks for the reference.
  settings.cache_type = parse_cache_type(layers.pick("kv", &Overrides::kv, exact ? "f32" : "f16"));
  settings.context = layers.find("context", &Overrides::context, "auto").value_or(0);
  settings.chunk = layers.pick("chunk", &Overrides::chunk, settings.chunk);
  settings.fuse = layers.pick("fuse", &Overrides::fuse, settings.fuse);
  settings.repairs = layers.pick("repairs", &Overrides::repairs, true);
  settings.llama3_rope_factor = parse_rope_scaling(
      layers.pick("rope_scaling", &Overrides::rope_scaling, settings.repairs ? "auto" : "none"));
  settings.scales_only_llama3 = flags.for_many_models;
  settings.image_pixels = layers.find("image_pixels", &Overrides::image_pixels, "auto").value_or(0);
  settings.draft = layers.pick("draft", &Overrides::draft, settings.draft);
  settings.draft_depth = layers.find("draft_depth", &Overrides::draft_depth, "auto").value_or(0);
  // A depth that a file gives goes with the drafter that it gives, and not with one chosen over it.
  if (layers.strongest(&Overrides::draft_depth).second <
      layers.strongest(&Overrides::draft).second) {
    settings.draft_depth = 0;
  }
  settings.max_tokens = layers.pick("max_tokens", &Overrides::max_tokens, settings.max_tokens);
  settings.thinking = layers.find("thinking", &Overrides::thinking, "auto");

  settings.system_prompt = std::move(stored.system_prompt);
  settings.use_template = stored.use_template;
  settings.sampling = std::move(stored.sampling);
  settings.report.insert(settings.report.end(), stored.report.begin(), stored.report.end());

  if (const auto home = minnow_home(); !home.empty()) settings.cache_dir = home / "packed";
  settings.prompt_cache = flags.prompt_cache.value_or("");
  settings.prompt_cache_mb = flags.prompt_cache_mb.value_or(settings.prompt_cache_mb);
  return settings;
}

LoadOptions load_options_of(const Settings& settings, const Monitor& monitor) {
  return {.precision = settings.precision,
          .cache_type = settings.cache_type,
          .cache_dir = settings.cache_dir,
          .stream_weights = settings.stream_weights,
          .monitor = monitor};
}

}  // namespace minnow::llm
