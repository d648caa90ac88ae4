#include "load/mnn_bundle/run_keys.h"

#include <algorithm>

#include "base/json.h"
#include "load/mnn_bundle/sampling_keys.h"
#include "load/sampling_report.h"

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
  // A type may ask for greedy choice, which is also the default.
  report_sampling(settings, bundle.find("sampler_type") != nullptr);
  return settings;
}

}  // namespace minnow::load
