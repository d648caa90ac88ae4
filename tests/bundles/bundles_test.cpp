// A few cases of each kind of conformance bundle, small enough to run under emulation, where there
// is no minnow command for the Python tests to drive.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/cpu_features.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/json.h"
#include "engine/drafting.h"
#include "engine/rendering.h"
#include "llm/conversation.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;
using Ids = std::vector<llm::TokenId>;

constexpr size_t kLongestPrompt = 100;
constexpr int64_t kReplyTokens = 8;

// MNN and transformers differ by 0.0013 on short prompts, and by 0.009 at 600 tokens.
float logit_tolerance(const Json& one_case) {
  return 0.0015F + 1.5e-5F * static_cast<float>(one_case["prompt_ids"].size());
}

// Sets MINNOW_ISA for as long as it lives, and then leaves the variable as it was.
class ForcedIsa {
 public:
  explicit ForcedIsa(Isa isa) { setenv(kName, std::string(isa_name(isa)).c_str(), 1); }
  ForcedIsa(const ForcedIsa&) = delete;
  ForcedIsa& operator=(const ForcedIsa&) = delete;
  ~ForcedIsa() {
    if (before_) {
      setenv(kName, before_->c_str(), 1);
    } else {
      unsetenv(kName);
    }
  }

 private:
  static constexpr const char* kName = "MINNOW_ISA";
  std::optional<std::string> before_ = environment(kName);
};

struct Outcome {
  llm::Reply reply;
  std::vector<float> first_logits;
  std::vector<float> logits;
};

class Runner {
 public:
  Runner(const fs::path& bundle, llm::Overrides flags) {
    flags.threads = flags.threads.value_or(2);
    flags.draft = flags.draft.value_or("off");
    flags.repairs = false;  // The expected values follow the graph as it is stored.
    model_ = engine::load_model({.model = bundle.string(), .flags = flags, .use_profile = false});
  }

  [[nodiscard]] Outcome run(const Json& one_case, int64_t tokens = kReplyTokens) const {
    Outcome outcome;
    llm::ReplyOptions options{.max_tokens = tokens, .ignore_eos = true};
    options.sampling.temperature = 0;
    options.on_delta = [&](const llm::Delta& delta) {
      outcome.logits.insert(outcome.logits.end(), delta.logits.begin(), delta.logits.end());
      if (outcome.first_logits.empty()) outcome.first_logits = outcome.logits;
    };
    outcome.reply =
        llm::Conversation(model_, engine::make_drafter(model_), 0)
            .reply(llm::ids_prompt(*model_, one_case["prompt_ids"].get<Ids>()), options);
    return outcome;
  }

 private:
  std::shared_ptr<const llm::Model> model_;
};

double inner(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The values of a version 1 .npy file of float32.
std::vector<float> read_floats(const fs::path& path) {
  const std::string bytes = read_file(path);
  const size_t start = bytes.find('\n', 10) + 1;
  std::vector<float> values((bytes.size() - start) / sizeof(float));
  std::memcpy(values.data(), bytes.data() + start, values.size() * sizeof(float));
  return values;
}

class BundlesTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const auto folder = test::shared_dir();
    if (!folder) GTEST_SKIP() << "the conformance data is absent";
    shared_ = *folder;
  }

  [[nodiscard]] fs::path bundle() const { return shared_ / "bundles" / GetParam(); }

  [[nodiscard]] std::vector<Json> short_cases() const {
    std::vector<Json> cases = read_json_file(bundle() / "expected.json")["cases"];
    std::erase_if(cases, [](const Json& one) { return one["prompt_ids"].size() > kLongestPrompt; });
    cases.resize(3);
    return cases;
  }

  fs::path shared_;
};

using ChatBundle = BundlesTest;
using DraftingBundle = BundlesTest;
using ImageBundle = BundlesTest;

TEST_P(ChatBundle, GivesTheExpectedLogitsAndIds) {
  const Runner runner(bundle(), {.precision = "high"});
  for (const Json& one : short_cases()) {
    const Outcome outcome = runner.run(one);
    const std::vector<float> logits = one["last_logits"];
    EXPECT_THAT(outcome.first_logits,
                testing::Pointwise(testing::FloatNear(logit_tolerance(one)), logits));
    Ids ids = one["greedy_ids"];
    ids.resize(kReplyTokens);
    EXPECT_EQ(outcome.reply.ids, ids);
  }
}

TEST_P(ChatBundle, DefaultPrecisionIsNoFurtherOffThanMnns) {
  const Runner runner(bundle(), {});
  for (const Json& one : short_cases()) {
    const std::vector<float> found = runner.run(one, 1).first_logits;
    const std::vector<float> wanted = one["last_logits"];
    ASSERT_EQ(found.size(), wanted.size());
    EXPECT_GE(inner(found, wanted) / std::sqrt(inner(found, found) * inner(wanted, wanted)),
              one["mnn_low_memory"]["cosine_min"].get<double>());
  }
}

TEST_P(ChatBundle, ThreadsChunksAndTheLevelOfArmChangeNoBit) {
  const Json one = short_cases().back();
  const std::vector<float> wanted = Runner(bundle(), {.threads = 1}).run(one).logits;
  const bool on_arm = isa_includes(default_isa(), Isa::kNeon);
  const ForcedIsa forced(on_arm ? Isa::kNeon : default_isa());
  const Runner other(bundle(), {.threads = 3, .chunk = 7});
  EXPECT_EQ(other.run(one).logits, wanted);
}

TEST_P(ChatBundle, TokenizesAsExpected) {
  const text::Tokenizer tokenizer = engine::load_tokenizer({.model = bundle().string()});
  const Json samples = read_json_file(bundle() / "expected.json")["tokenizer"];
  ASSERT_FALSE(samples.empty());
  for (const Json& sample : samples) {
    EXPECT_EQ(tokenizer.encode(sample["text"].get<std::string>()), sample["ids"].get<Ids>());
  }
}

TEST_P(DraftingBundle, TheHeadDraftsTheExpectedTokens) {
  const Runner runner(bundle(), {.precision = "high", .draft = "mtp", .draft_depth = 1});
  const Json one = short_cases().front();
  const llm::Reply reply = runner.run(one, std::ssize(one["greedy_ids"])).reply;
  EXPECT_EQ(reply.ids, one["greedy_ids"].get<Ids>());
  EXPECT_EQ(reply.stats.drafted, one["drafted"].get<int64_t>());
  EXPECT_EQ(reply.stats.accepted, one["accepted"].get<int64_t>());
}

TEST_P(DraftingBundle, DraftsChangeNoBit) {
  const Json one = short_cases().front();
  const Outcome drafted = Runner(bundle(), {.draft = "mtp", .draft_depth = 4}).run(one, 16);
  EXPECT_GT(drafted.reply.stats.accepted, 0);
  EXPECT_EQ(drafted.logits, Runner(bundle(), {}).run(one, 16).logits);
}

// The text encoder, the last step and the decoder, from the recorded latents before that step.
TEST_P(ImageBundle, FinishesTheExpectedPicture) {
  const fs::path folder = shared_ / "images" / GetParam();
  const Json facts = read_json_file(folder / "expected/case.json");
  diffusion::Request request{.prompt = facts["prompt"],
                             .width = facts["width"],
                             .height = facts["height"],
                             .steps = facts["steps"]};
  const std::vector<float> steps = read_floats(folder / "expected/latents_steps.npy");
  const auto step_size = std::ssize(steps) / request.steps;
  request.latents.assign(steps.end() - 2 * step_size, steps.end() - step_size);
  request.steps_done = request.steps - 1;
  const image::Image picture =
      engine::open_pipeline({.source = {.model = folder.string(), .flags = {.threads = 2}}})
          ->render(request)
          .picture;

  const std::vector<float> planes = read_floats(folder / "expected/vae_decoder.image.npy");
  ASSERT_EQ(picture.pixels.size(), planes.size());
  const size_t area = planes.size() / picture.channels;
  double squares = 0;
  for (size_t i = 0; i < planes.size(); ++i) {
    const double wanted = (std::clamp(planes[i], -1.0F, 1.0F) + 1) * 127.5;
    squares += std::pow(picture.pixels[i % area * picture.channels + i / area] - wanted, 2);
  }
  const double decibels =
      10 * std::log10(255.0 * 255 * static_cast<double>(planes.size()) / squares);
  RecordProperty("psnr", std::to_string(decibels));
  EXPECT_GE(decibels, 35);
}

INSTANTIATE_TEST_SUITE_P(Tiny, ChatBundle,
                         testing::Values("llama32-tiny-v36", "qwen3-tiny-q8", "qwen35-tiny-v36"));
INSTANTIATE_TEST_SUITE_P(Tiny, DraftingBundle, testing::Values("qwen35-mtp-tiny"));
INSTANTIATE_TEST_SUITE_P(Tiny, ImageBundle, testing::Values("qwen-image-tiny-int4"));

}  // namespace
}  // namespace minnow
