#include <algorithm>

#include "harness.h"
#include "llm/generation.h"

namespace minnow::llm {
namespace {

/// What the drafters of a test were told.
struct Log {
  std::vector<TokenId> tokens;
  std::vector<float> hidden;
  std::vector<DraftOutcome> outcomes;
};

/// Knows the text to come, and gets as many drafts right in each round as its script says.
class ScriptedPolicy final : public DraftPolicy {
 public:
  ScriptedPolicy(std::vector<TokenId> text, int depth, std::vector<int> script, Log& log)
      : text_(std::move(text)), depth_(depth), script_(std::move(script)), log_(log) {}

  [[nodiscard]] bool wants_hidden() const override { return true; }

  void commit(const CommittedRows& rows) override {
    EXPECT_EQ(rows.first, rows_);
    EXPECT_EQ(rows.positions.size(), rows.tokens.size());
    EXPECT_EQ(rows.embeddings.size(), rows.hidden.size());
    rows_ += std::ssize(rows.tokens);
    log_.tokens.insert(log_.tokens.end(), rows.tokens.begin(), rows.tokens.end());
    log_.hidden.insert(log_.hidden.end(), rows.hidden.begin(), rows.hidden.end());
  }

  void draft(const DraftRequest& request, std::vector<TokenId>& drafts) override {
    EXPECT_EQ(std::ssize(request.history), rows_ + 1);
    const int right = script_[log_.outcomes.size() % script_.size()];
    if (right < 0) throw Error(ErrorCode::kNumeric, "the head broke");
    // It ignores the limit on purpose.
    for (int i = 0; i < depth_; ++i)
      drafts.push_back(text_.at(request.history.size() + i) ^ (i == right ? 1 : 0));
  }

  void observe(const DraftOutcome& outcome) override { log_.outcomes.push_back(outcome); }
  [[nodiscard]] std::unique_ptr<DraftPolicy> fork() override {
    return std::make_unique<ScriptedPolicy>(*this);
  }
  void rewind(int64_t rows) override { rows_ = rows; }

 private:
  std::vector<TokenId> text_;
  int depth_;
  std::vector<int> script_;
  Log& log_;
  int64_t rows_ = 0;
};

// The prompt and what follows it, on past wherever `options` would end the reply.
std::vector<TokenId> whole_text(const std::shared_ptr<const Model>& model, const Prompt& prompt,
                                ReplyOptions options) {
  options.max_tokens = *options.max_tokens + 16;
  options.stop.clear();
  options.stop_ids.clear();
  std::vector<TokenId> text = prompt.ids();
  for (const TokenId id : cold(model, prompt, options).reply.ids) text.push_back(id);
  return text;
}

struct Outcome {
  Recorded recorded;
  std::vector<std::byte> state;
  Log log;
};

Outcome run_scripted(const std::shared_ptr<const Model>& model, const Prompt& prompt,
                     const ReplyOptions& options, int depth, const std::vector<int>& script) {
  Outcome outcome;
  PrefixCache cache(model,
                    std::make_unique<ScriptedPolicy>(whole_text(model, prompt, options), depth,
                                                     script, outcome.log),
                    1 << 30);
  Generation generation(cache, prompt, recording(outcome.recorded, options));
  Batch batch(model);
  while (!generation.finished()) batch.step(std::array{&generation});
  outcome.recorded.reply = generation.take_reply();

  Transcript whole = prompt.transcript;
  for (const TokenId id : outcome.recorded.reply.ids) whole.ids.push_back(id);
  const Memory kept = cache.resume(whole).memory;
  EXPECT_EQ(kept.state->length(), whole.size() - 1);
  EXPECT_EQ(outcome.log.tokens, whole.prefix(whole.size() - 1).ids);
  outcome.state = kept.state->contents();
  return outcome;
}

// Returns how the drafted run went.
Outcome expect_lossless(const std::shared_ptr<const Model>& model, const Prompt& prompt,
                        const ReplyOptions& options, int depth, const std::vector<int>& script) {
  const Outcome plain = run_scripted(model, prompt, options, 0, {0});
  Outcome drafted = run_scripted(model, prompt, options, depth, script);
  EXPECT_TRUE(identical(drafted.recorded, cold(model, prompt, options)));
  EXPECT_TRUE(drafted.state == plain.state);
  EXPECT_TRUE(drafted.log.hidden == plain.log.hidden);
  return drafted;
}

ReplyOptions sampled(int64_t tokens) {
  ReplyOptions options = greedy(tokens);
  options.sampling = {.temperature = 1.2F,
                      .top_k = 50,
                      .repeat_penalty = 1.3F,
                      .frequency_penalty = 0.4F,
                      .seed = 11};
  return options;
}

TEST_P(EachFamily, EveryAcceptCountIsLossless) {
  for (const char* precision : {"low", "high"}) {
    const auto model = tiny_model(GetParam(), {.precision = precision});
    const Prompt prompt = ids_prompt(*model, some_ids(10));
    for (const int depth : {1, 2, 3, 4, kMaxDraftDepth}) {
      for (int right = 0; right <= depth; ++right) {
        SCOPED_TRACE(fmt::format("{} of {} at {}", right, depth, precision));
        const Outcome outcome = expect_lossless(
            model, prompt, right % 2 == 0 ? sampled(24) : greedy(24), depth, {right});
        EXPECT_EQ(outcome.log.outcomes[0].drafted, depth);
        EXPECT_EQ(outcome.log.outcomes[0].accepted, right);
        EXPECT_EQ(std::ssize(outcome.log.outcomes), (23 + right) / (right + 1));
      }
    }
  }
}

TEST_P(EachFamily, DraftsAreLosslessAcrossPageEdges) {
  const auto model = tiny_model(GetParam(), {.threads = 2});
  for (const int length : {63, 64, 65}) {
    const ReplyStats stats =
        expect_lossless(model, ids_prompt(*model, some_ids(length)), sampled(300), 1, {1, 0, 0, 1})
            .recorded.reply.stats;
    EXPECT_EQ(stats.drafted, 200);
    EXPECT_EQ(stats.accepted, 100);
  }
}

TEST_P(EachFamily, NoDraftPassesALimitOrAStop) {
  const auto model = tiny_model(GetParam());
  const Prompt prompt = ids_prompt(*model, some_ids(10));
  for (int depth = 1; depth <= 4; ++depth) {
    EXPECT_EQ(expect_lossless(model, prompt, sampled(7), depth, {depth}).recorded.reply.ids.size(),
              7U);
    ReplyOptions options = sampled(20);
    options.forced_ids = {'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i'};
    options.stop = {"cd"};
    EXPECT_EQ(expect_lossless(model, prompt, options, depth, {depth}).recorded.reply.text, "ab");
    options.stop_ids = {'c'};
    EXPECT_EQ(expect_lossless(model, prompt, options, depth, {depth}).recorded.reply.ids.size(),
              3U);
  }
}

TEST(Verifier, IsLosslessWithPicturesAndAThinkingBudget) {
  const auto model = tiny_model("qwen3_5");
  const auto picture = std::make_shared<const image::Image>(image::make_image(64, 200));
  ReplyOptions options = sampled(30);
  options.thinking_budget = 6;
  expect_lossless(model, prompt_of(*model, {{"user", "What?", {picture}}}, true), options, 4,
                  {4, 1, 3});
}

TEST_P(EachFamily, TheDrafterForksAndRewindsWithTheConversation) {
  const auto model = tiny_model(GetParam());
  const Prompt prompt = ids_prompt(*model, some_ids(30));
  Log log;
  Conversation conversation(
      model, std::make_unique<ScriptedPolicy>(whole_text(model, prompt, greedy(9)), 3,
                                              std::vector{2}, log));
  const Recorded first = record(conversation, prompt, greedy(9));
  const Recorded retry = record(conversation, prompt, greedy(9));
  EXPECT_TRUE(identical(retry, first));
  EXPECT_EQ(retry.reply.stats.cached_tokens, 29);
  EXPECT_EQ(retry.reply.stats.accepted, 6);
}

TEST(Verifier, GoesOnWithoutADrafterThatFails) {
  const auto model = tiny_model("llama");
  const Prompt prompt = ids_prompt(*model, some_ids(5));
  Log log;
  Warnings warnings;
  Conversation conversation(
      model, std::make_unique<ScriptedPolicy>(whole_text(model, prompt, greedy(9)), 2,
                                              std::vector{2, -1}, log));
  EXPECT_TRUE(identical(record(conversation, prompt, greedy(9), warnings.monitor),
                        cold(model, prompt, greedy(9))));
  EXPECT_EQ(warnings.all.size(), 1U);
  EXPECT_TRUE(warnings.have("the head broke"));
}

}  // namespace
}  // namespace minnow::llm
