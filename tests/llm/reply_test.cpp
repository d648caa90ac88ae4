#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/utf8.h"
#include "harness.h"

namespace minnow::llm {
namespace {

using test::fails_with;

std::vector<TokenId> bytes_of(std::string_view text) {
  std::vector<TokenId> ids;
  for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte));
  return ids;
}

ReplyOptions forcing(std::vector<TokenId> ids) {
  return {.max_tokens = std::ssize(ids), .forced_ids = std::move(ids)};
}

std::string joined(const Recorded& recorded) {
  return std::accumulate(recorded.pieces.begin(), recorded.pieces.end(), std::string());
}

/// Allows only the bytes of one text, and then nothing.
class Spelling final : public TokenConstraint {
 public:
  explicit Spelling(std::string_view text) : left_(text) {}

  void mask(std::span<float> logits) override {
    for (size_t id = 0; id < logits.size(); ++id) {
      if (left_.empty() || id != static_cast<size_t>(left_[0])) logits[id] = -INFINITY;
    }
  }
  void advance(TokenId token) override {
    ASSERT_EQ(token, left_.at(0));
    left_.remove_prefix(1);
  }

 private:
  std::string_view left_;
};

class Replies : public testing::Test {
 protected:
  [[nodiscard]] Recorded answer(const ReplyOptions& options, bool thinking = false) const {
    return cold(model, prompt_of(*model, {{"user", "Hi"}}, thinking), options);
  }
  [[nodiscard]] TokenId id(std::string_view token) const { return *model->tokenizer().find(token); }

  std::shared_ptr<const Model> model = tiny_model("qwen3_5");
};

TEST_F(Replies, AStopTokenEndsItAndIsNotShown) {
  ReplyOptions options = forcing({'a', 'b', id("<|im_end|>"), 'c', 'd'});
  Recorded found = answer(options);
  EXPECT_EQ(found.reply.ids, (std::vector<TokenId>{'a', 'b', id("<|im_end|>")}));
  EXPECT_EQ(found.reply.text, "ab");
  EXPECT_EQ(found.reply.finish_reason, FinishReason::kStop);
  EXPECT_EQ(std::ssize(found.logits), 3 * model->architecture().vocabulary);

  options.ignore_eos = true;
  found = answer(options);
  EXPECT_EQ(found.reply.text, "abcd");
  EXPECT_EQ(found.reply.finish_reason, FinishReason::kLength);
  options.stop_ids = {'d'};
  EXPECT_EQ(answer(options).reply.text, "abc");
}

TEST_F(Replies, PiecesAreWholeCharacters) {
  const Recorded found = answer(forcing(bytes_of("a🦦𠮷b")));
  EXPECT_EQ(found.pieces, (std::vector<std::string>{"a", "🦦", "𠮷", "b"}));
  EXPECT_EQ(found.reply.text, "a🦦𠮷b");
  EXPECT_TRUE(is_valid_utf8(answer(forcing(bytes_of("a\xF0\x9F"))).reply.text));
}

TEST_F(Replies, TextBeforeAStopStringArrivesOnce) {
  for (const auto& [output, shown, stopped] :
       {std::tuple("ENDLESS sea END. more", "ENDLESS sea ", true), {"the EN", "the EN", false}}) {
    ReplyOptions options = forcing(bytes_of(output));
    options.stop = {"END."};
    const Recorded found = answer(options);
    EXPECT_EQ(joined(found), shown);
    EXPECT_EQ(found.reply.text, shown);
    EXPECT_EQ(found.reply.finish_reason == FinishReason::kStop, stopped);
    EXPECT_EQ(found.reply.stop_string.has_value(), stopped);
  }
}

TEST_F(Replies, ReasoningIsKeptApart) {
  ReplyOptions options = forcing(model->tokenizer().encode("Hm. So.\n</think>\n\nYes. No"));
  options.stop = {"."};
  const Reply reply = answer(options, /*thinking=*/true).reply;
  EXPECT_EQ(reply.reasoning, "Hm. So.");
  EXPECT_EQ(reply.text, "Yes");
}

TEST_F(Replies, ABudgetClosesTheReasoning) {
  for (const int64_t budget : {0, 5}) {
    ReplyOptions options = greedy(20);
    options.sampling.logit_bias = {{'x', 1000}};
    options.thinking_budget = budget;
    const Reply reply = answer(options, /*thinking=*/true).reply;
    EXPECT_EQ(reply.reasoning, std::string(budget, 'x'));
    EXPECT_EQ(reply.text, std::string(20 - budget - 4, 'x'));  // Closing takes four tokens.
  }
}

TEST_F(Replies, AConstraintBindsOnlyTheAnswer) {
  for (const bool thinking : {false, true}) {
    ReplyOptions options{.sampling = {.temperature = 1, .logit_bias = {{id("<|im_end|>"), 1000}}}};
    if (thinking) options.forced_ids = bytes_of("So");
    options.thinking_budget = 6;
    options.constraint = std::make_shared<Spelling>("{\"n\":1}");
    const Reply reply = answer(options, thinking).reply;
    EXPECT_EQ(reply.text, "{\"n\":1}");
    EXPECT_EQ(reply.reasoning.starts_with("So"), thinking);
    EXPECT_EQ(reply.finish_reason, FinishReason::kStop);
  }
}

TEST_F(Replies, ASeedRepeatsThem) {
  const auto ids = [&](std::optional<uint64_t> seed) {
    ReplyOptions options = greedy(30);
    options.sampling = {.temperature = 1.5F, .seed = seed};
    return answer(options).reply.ids;
  };
  EXPECT_EQ(ids(1), ids(1));
  EXPECT_NE(ids(1), ids(2));
  EXPECT_NE(ids({}), ids({}));
}

TEST_F(Replies, LogitsAreReportedBeforePenalties) {
  ReplyOptions options = greedy(1);
  const Recorded plain = answer(options);
  options.sampling.logit_bias = {{plain.reply.ids[0], -INFINITY}};
  options.sampling.repeat_penalty = 2;
  const Recorded steered = answer(options);
  EXPECT_NE(steered.reply.ids, plain.reply.ids);
  EXPECT_EQ(steered.logits, plain.logits);
}

TEST_F(Replies, TheContextCountsPromptAndReply) {
  const auto small = tiny_model("llama", {.context = 20});
  const Reply reply = cold(small, ids_prompt(*small, some_ids(17)), greedy(100)).reply;
  EXPECT_EQ(reply.ids.size(), 3U);
  EXPECT_EQ(reply.finish_reason, FinishReason::kLength);
  EXPECT_TRUE(fails_with([&] { cold(small, ids_prompt(*small, some_ids(31)), greedy(1)); },
                         {"prompt is too long", "31", "20"}));
  EXPECT_TRUE(answer(greedy(0)).reply.ids.empty());
  EXPECT_EQ(cold(small, ids_prompt(*small, some_ids(19)), greedy(INT64_MAX)).reply.ids.size(), 1U);
}

TEST(Prompts, HaveExactlyOneBos) {
  for (const char* patch : {"{}", R"({"jinja": {"bos": null}})"}) {
    const auto model = load(tiny_bundle("llama"), {}, patch);
    const TokenId bos = *model->tokenizer().find("<|begin_of_text|>");
    for (const Prompt& prompt :
         {prompt_of(*model, {{"user", "Hi"}}), prompt_of(*model, {{"user", "<|begin_of_text|>Hi"}}),
          raw_prompt(*model, "Hi"), raw_prompt(*model, "<|begin_of_text|>Hi")}) {
      EXPECT_EQ(prompt.ids()[0], bos);
      EXPECT_EQ(std::ranges::count(prompt.ids(), bos), 1) << prompt.text;
    }
  }
}

TEST(Prompts, ThinkingFollowsTheRequestThenTheFlagThenTheBundle) {
  const auto thinks = [](const Overrides& flags, const char* patch, std::optional<bool> request) {
    return prompt_of(*load(tiny_bundle("qwen3_5"), flags, patch), {{"user", "Hi"}}, request)
        .starts_in_reasoning;
  };
  const char* on = R"({"jinja": {"context": {"enable_thinking": true}}})";
  EXPECT_FALSE(thinks({}, "{}", {}));
  EXPECT_TRUE(thinks({}, on, {}));
  EXPECT_FALSE(thinks({.thinking = false}, on, {}));
  EXPECT_TRUE(thinks({.thinking = false}, on, true));
}

TEST(Prompts, TheBundlesSystemPromptIsADefault) {
  const auto model = load(tiny_bundle("llama"), {}, R"({"system_prompt": "Be brief."})");
  EXPECT_NE(prompt_of(*model, {{"user", "Hi"}}).text.find("Be brief."), std::string::npos);
  EXPECT_EQ(prompt_of(*model, {{"system", "Rhyme."}, {"user", "Hi"}}).text.find("Be brief."),
            std::string::npos);
}

TEST(Prompts, BadOnesAreRefused) {
  const auto model = tiny_model("llama");
  EXPECT_TRUE(fails_with([&] { (void)ids_prompt(*model, {}); }, {"empty"}));
  EXPECT_TRUE(fails_with([&] { (void)ids_prompt(*model, {1, 320}); }, {"320", "vocabulary"}));
  const auto picture = std::make_shared<const image::Image>(image::make_image(8, 8));
  EXPECT_TRUE(
      fails_with([&] { prompt_of(*model, {{"user", "Hi", {picture}}}); }, {"cannot see images"}));
}

}  // namespace
}  // namespace minnow::llm
