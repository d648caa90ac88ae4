#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "harness.h"

namespace minnow::llm {
namespace {

namespace fs = std::filesystem;
using test::fails_with;

std::string reported(const Settings& settings, const std::string& name) {
  const auto found = std::ranges::find(settings.report, name, &Setting::name);
  if (found == settings.report.end()) return "absent";
  return found->value + " from " + std::string(name_of(found->origin));
}

Sampling sampling_of(const std::string& keys, const SamplingOptions& flags = {}) {
  return settings_of(bundle_of(keys)).sampling.with(flags);
}

TEST(Bundle, FilesFormOneKeySpace) {
  const test::TempDir dir;
  write_file(dir / "config.json",
             R"({"hidden_size": 1, "jinja": {"context": {"enable_thinking": true}}})");
  write_file(dir / "llm_config.json", R"({"hidden_size": 2, "jinja": {"eos": "x"}})");
  Warnings warnings;
  const Bundle bundle = Bundle::open(dir / "config.json", warnings.monitor);
  EXPECT_EQ(bundle.integer("hidden_size"), 2);
  EXPECT_TRUE(warnings.have("config.json: 'hidden_size' is ignored: llm_config.json overrides it"));
  EXPECT_EQ(settings_of(bundle).thinking, true);

  write_file(dir / "context.json", R"({"enable_thinking": false})");
  EXPECT_EQ(settings_of(Bundle::open(dir.path())).thinking, false);
}

TEST(Bundle, ReadsFilesAsEditorsSaveThem) {
  const test::TempDir dir;
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string("{\"max_new_tokens\": 9}\r\n")) utf16 += {letter, '\0'};
  write_file(dir / "config.json", utf16);
  write_file(dir / "llm_config.json", "\xEF\xBB\xBF{\"hidden_size\": 64.0,}");
  const Bundle bundle = Bundle::open(dir.path());
  EXPECT_EQ(settings_of(bundle).max_tokens, 9);
  EXPECT_EQ(bundle.integer("hidden_size"), 64);
}

TEST(Bundle, RefusesWhatIsNotOne) {
  const test::TempDir dir;
  const auto open = [&] { (void)Bundle::open(dir.path()); };
  EXPECT_TRUE(fails_with([&] { (void)Bundle::open(dir / "absent"); }, {"absent"}));
  EXPECT_TRUE(fails_with(open, {"llm_config.json", "no such file"}));
  write_file(dir / "config.json", "[1]");
  EXPECT_TRUE(fails_with(open, {"config.json", "object"}));
  write_file(dir / "config.json", "{\"top_k\": ");
  EXPECT_TRUE(fails_with(open, {"config.json", "not valid JSON"}));
}

TEST(Bundle, ConfinesFilesToItsFolder) {
  for (const std::string name : {"../llm.mnn", "/llm.mnn", "a/../../llm.mnn"}) {
    EXPECT_TRUE(fails_with([&] { bundle_of(R"({"llm_model": ")" + name + "\"}"); },
                           {"llm_model", "outside"}));
  }
  EXPECT_TRUE(fails_with([] { bundle_of(R"({"base_dir": ".."})"); }, {"base_dir", "outside"}));
  EXPECT_EQ(bundle_of(R"({"llm_model": "a/./b..mnn"})").graph_file(), "folder/a/b..mnn");
}

TEST(Bundle, FollowsSymbolicLinks) {
  const test::TempDir dir;
  const fs::path folder = dir / "模型 é";
  fs::create_directory(folder);
  for (const auto& entry : fs::directory_iterator(tiny_bundle("llama"))) {
    fs::create_symlink(entry.path(), folder / entry.path().filename());
  }
  const auto linked = load(folder / "config.json");
  const Prompt prompt = raw_prompt(*linked, "Hi");
  EXPECT_TRUE(
      identical(cold(linked, prompt, greedy(3)), cold(tiny_model("llama"), prompt, greedy(3))));
}

TEST(Settings, EachKeyIsAppliedOrDrawsAWarning) {
  Warnings warnings;
  const Bundle bundle = bundle_of(
      R"({"reuse_kv": true, "thread_num": "6", "temprature": 0.2, "topK": 5, "top_k": 7, "top_p": 3,
          "presence_penalty": 1, "speculative_type": "eagle", "use_mmap": true, "enable_thinking": false})",
      warnings.monitor);
  const Settings settings = settings_of(bundle, {}, {}, warnings.monitor);
  EXPECT_EQ(reported(settings, "reuse_kv"), "true from bundle");
  EXPECT_EQ(reported(settings, "top_k"), "7 from bundle");
  EXPECT_TRUE(warnings.have("'thread_num' is ignored: it must be a whole number"));
  EXPECT_TRUE(warnings.have("did you mean 'temperature'"));
  EXPECT_TRUE(warnings.have("'topK' is ignored"));
  EXPECT_TRUE(warnings.have("'top_p' is ignored: it must be a number from 0 to 1"));
  EXPECT_EQ(reported(settings, "presence_penalty"), "1 from bundle");
  EXPECT_TRUE(warnings.have("'speculative_type' is ignored"));
  EXPECT_EQ(reported(settings, "thinking"), "false from bundle");
  EXPECT_EQ(warnings.all.size(), 5U);
  EXPECT_EQ(bundle.ignored_keys(), std::vector<std::string>{"use_mmap"});
}

TEST(Settings, KeysThatExportersWriteForOtherEncodersDrawNoWarning) {
  Warnings warnings;
  bundle_of(R"({"scale_emb": 39.25, "mrope_section": [11, 11, 10], "video_fps": 2.0,
                "image_max_size": 1536, "global_image": 49152})",
            warnings.monitor);
  EXPECT_EQ(warnings.all, std::vector<std::string>());
}

TEST(Settings, FlagThenProfileThenBundleThenDefault) {
  const Bundle bundle = bundle_of(R"({"chunk": 32, "thread_num": 4, "precision": "high"})");
  const auto chunk = [&](const Overrides& flags, const Overrides& profile) {
    return reported(settings_of(bundle, flags, profile), "chunk");
  };
  EXPECT_EQ(chunk({.chunk = 8}, {.chunk = 16}), "8 from flag");
  EXPECT_EQ(chunk({}, {.chunk = 16}), "16 from profile");
  EXPECT_EQ(chunk({}, {}), "32 from bundle");
  EXPECT_EQ(reported(settings_of(bundle_of("{}")), "chunk"), "512 from default");
  EXPECT_EQ(reported(settings_of(bundle), "threads"), "auto from default");
  EXPECT_EQ(settings_of(bundle).cache_type, CacheType::kF32);
  EXPECT_EQ(settings_of(bundle, {.precision = "low"}).cache_type, CacheType::kF16);
}

TEST(Settings, AFilesDepthGoesOnlyWithADrafterThatNoFlagChose) {
  const Bundle bundle = bundle_of(R"({"speculative_type": "mtp", "draft_predict_length": 3})");
  EXPECT_EQ(settings_of(bundle).draft_depth, 3);
  EXPECT_EQ(settings_of(bundle, {.draft = "lookup"}).draft_depth, 0);
  EXPECT_EQ(settings_of(bundle, {}, {.draft = "auto"}).draft_depth, 0);
  EXPECT_EQ(settings_of(bundle, {.draft = "lookup", .draft_depth = 2}).draft_depth, 2);
}

TEST(Settings, RefusesBadFlags) {
  const auto refuses = [](const Overrides& flags, std::string_view name) {
    return fails_with([&] { (void)settings_of(bundle_of("{}"), flags); }, {name});
  };
  EXPECT_TRUE(refuses({.precision = "medium"}, "precision"));
  EXPECT_TRUE(refuses({.kv = "int4"}, "kv"));
  EXPECT_TRUE(refuses({.context = 0}, "context"));
  for (const char* scaling : {"yarn:4", "llama3:", "llama3:0", "llama3:8x", "llama3:nan"}) {
    EXPECT_TRUE(refuses({.rope_scaling = scaling}, "llama3:FACTOR"));
  }
  EXPECT_TRUE(fails_with([] { sampling_of("{}", {.temperature = NAN}); }, {"temperature"}));
  EXPECT_TRUE(fails_with([] { sampling_of("{}", {.top_k = -2}); }, {"top_k"}));
}

TEST(Sampling, OlderExportsAreGreedyWithAPenalty) {
  const std::string keys = R"({"sampler_type": "penalty", "penalty": 1.1})";
  EXPECT_EQ(sampling_of(keys).temperature, 0);
  EXPECT_EQ(sampling_of(keys).repeat_penalty, 1.1F);
  EXPECT_EQ(sampling_of(keys, {.temperature = 0}).repeat_penalty, 1);
  EXPECT_EQ(sampling_of(keys, {.temperature = 0, .repeat_penalty = 1.3F}).repeat_penalty, 1.3F);
  EXPECT_EQ(sampling_of(keys, {.temperature = 0.7F}).repeat_penalty, 1.1F);
  EXPECT_EQ(sampling_of(keys, {.temperature = 0.7F}).top_k, 0);
  EXPECT_EQ(sampling_of(keys, {.top_k = 5}).temperature, 1);
  EXPECT_EQ(sampling_of(keys, {.top_p = 1, .seed = 3}).temperature, 0);
}

TEST(Sampling, MixedUsesTheListedStepsInOrder) {
  const std::string keys =
      R"({"sampler_type": "mixed", "mixed_samplers": ["min_p", "penalty", "topK"],
      "penalty": 1.2, "temperature": 0.5, "minP": 0.2, "banned_tokens": [3], "logit_bias": {"4": 2}})";
  const Sampling sampling = sampling_of(keys);
  EXPECT_EQ(sampling.order[0], Filter::kMinP);
  EXPECT_EQ(sampling.order[1], Filter::kTopK);
  EXPECT_EQ(sampling.top_k, 40);
  EXPECT_EQ(sampling.top_p, 1);
  EXPECT_EQ(sampling.temperature, 0.5F);
  EXPECT_EQ(sampling.repeat_penalty, 1.2F);
  EXPECT_EQ(sampling.min_probability, 0.2F);
  EXPECT_EQ(sampling.logit_bias, (LogitBias{{4, 2}, {3, -INFINITY}}));
  EXPECT_EQ(sampling_of(keys, {.min_p = 0.1F}).min_probability, 0);
  EXPECT_EQ(sampling_of(R"({"sampler_type": "mixed", "penalty": 1.2})").repeat_penalty, 1.2F);
  EXPECT_EQ(sampling_of(R"({"mixed_samplers": ["topK", "greedy"]})").temperature, 0);
}

}  // namespace
}  // namespace minnow::llm
