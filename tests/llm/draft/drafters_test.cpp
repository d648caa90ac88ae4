#include <map>

#include "../harness.h"
#include "guessing.h"
#include "llm/draft/governor.h"
#include "llm/draft/head.h"
#include "llm/draft/lookup.h"
#include "llm/draft/mtp.h"
#include "llm/draft/small_model.h"
#include "llm/forward.h"
#include "models/tiny_model.h"

namespace minnow::llm {

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EachFamily);

namespace {

/// "recurrent" is as Qwen3.5 is published; "attention" has a state that can be cut to any length.
std::shared_ptr<const Model> with_head(const std::string& kind) {
  static const test::TempDir root;
  static std::map<std::string, std::shared_ptr<const Model>> models;
  if (!models.contains(kind)) {
    models[kind] = load(
        test::write_tiny_bundle(root / kind, {.family = "qwen3_5",
                                              .tied = false,
                                              .attention_interval = kind == "attention" ? 1 : 2,
                                              .tower = true,
                                              .head = true}));
  }
  return models[kind];
}

HeadGraph head_of(const Model& model) {
  std::optional<HeadGraph> head = model.read_head(HeadCheck::kAgainstTrunk);
  if (!head) throw Error(ErrorCode::kNotFound, "the model has no head");
  return std::move(*head);
}

/// The model serves as its own small model, so that most of those drafts are accepted.
std::unique_ptr<DraftSource> draft_source_for(const std::shared_ptr<const Model>& model,
                                              const std::string& name) {
  if (name == "lookup") return make_lookup_draft_source();
  if (name == "model") return make_model_draft_source(*model, model);
  return make_head_draft_source(model, head_of(*model));
}

/// A depth of 0 leaves it to the governor.
std::unique_ptr<DraftPolicy> drafter_for(const std::shared_ptr<const Model>& model,
                                         const std::string& name, int depth) {
  std::vector<std::unique_ptr<DraftSource>> draft_sources;
  for (const std::string each : {"lookup", "mtp", "model"}) {
    if (name == each || name == "all") draft_sources.push_back(draft_source_for(model, each));
  }
  if (name != "all" && depth > 0) return make_fixed_drafter(std::move(draft_sources), depth);
  return make_governor(std::move(draft_sources), {.depth = depth, .insist = name != "all"});
}

class EachTrunk : public testing::TestWithParam<std::string> {
 protected:
  /// Runs rows [first, end) of `text` through the trunk, and commits them.
  void commit(DraftSource& draft_source, const std::vector<TokenId>& text, int64_t first,
              int64_t end) {
    const auto state = model_->new_state();
    forward_.run({.state = state.get(), .tokens = std::span(text).first(end), .hidden_rows = end});
    std::vector<Position> positions;
    for (auto row = static_cast<int32_t>(first); row < end; ++row) {
      positions.push_back({row, row, row});
    }
    const int64_t skipped = first * model_->architecture().width;
    draft_source.commit({first, std::span(text).subspan(first, end - first), positions,
                         forward_.embeddings().subspan(skipped),
                         forward_.hidden().subspan(skipped)});
  }

  /// Its confidences, which depend on every bit of its state, are those of one that has only ever
  /// been given `history`.
  void expect_as_fresh(DraftSource& draft_source, const std::string& name,
                       const std::vector<TokenId>& history) {
    const auto fresh = draft_source_for(model_, name);
    commit(*fresh, history, 0, std::ssize(history) - 1);
    const std::vector<Guess> wanted = guesses_of(*fresh, history, 4);
    const std::vector<Guess> found = guesses_of(draft_source, history, 4);
    ASSERT_EQ(found.size(), 4);
    EXPECT_EQ(tokens_of(found), tokens_of(wanted));
    for (size_t i = 0; i < 4; ++i) EXPECT_EQ(found[i].confidence, wanted[i].confidence) << name;
  }

  std::shared_ptr<const Model> model_ = with_head(GetParam());
  Forward forward_{model_};
};

INSTANTIATE_TEST_SUITE_P(, EachTrunk, testing::Values("recurrent", "attention"),
                         [](const auto& test) { return test.param; });

TEST_P(EachTrunk, EveryDrafterAtEveryDepthGivesThePlainReply) {
  const Prompt text = ids_prompt(*model_, some_ids(150));
  auto picture = std::make_shared<image::Image>(image::make_image(256, 320));
  for (size_t i = 0; i < picture->pixels.size(); ++i) picture->pixels[i] = i * i % 251;
  ReplyOptions sampled = greedy(30);
  sampled.sampling = {
      .temperature = 0.8F, .top_k = 3, .repeat_penalty = 1.2F, .presence_penalty = 0.3F, .seed = 5};
  ReplyOptions stopped = greedy(40);
  const std::string whole = cold(model_, text, stopped).reply.text;
  stopped.stop = {
      std::string(1, *std::find_if(whole.begin() + 12, whole.end(), [](char c) { return c > 0; }))};
  ASSERT_TRUE(cold(model_, text, stopped).reply.stop_string);

  const std::vector<std::pair<Prompt, ReplyOptions>> cases = {
      {text, greedy(30)},
      {text, greedy(7)},
      {text, sampled},
      {text, stopped},
      {ids_prompt(*model_, {9}), greedy(12)},
      {prompt_of(*model_, {{"user", "What is it?", {picture}}}), sampled}};
  std::map<std::string, ReplyStats> totals;
  for (const auto& [prompt, options] : cases) {
    const Recorded plain = cold(model_, prompt, options);
    for (const std::string name : {"lookup", "mtp", "model", "all"}) {
      for (int depth = 0; depth <= 4; ++depth) {
        Warnings warnings;
        Conversation conversation(model_, drafter_for(model_, name, depth), 0);
        const Recorded drafted = record(conversation, prompt, options, warnings.monitor);
        EXPECT_TRUE(identical(drafted, plain)) << name << " at " << depth;
        EXPECT_EQ(warnings.all, std::vector<std::string>{});
        totals[name].drafted += drafted.reply.stats.drafted;
        totals[name].accepted += drafted.reply.stats.accepted;
      }
    }
  }
  totals.erase("all");  // Whether it drafts depends on the clock.
  for (const auto& [name, total] : totals) EXPECT_GT(total.drafted, total.accepted) << name;
  EXPECT_GT(totals["model"].accepted, 100);
}

TEST_P(EachTrunk, AModelAcceptsAllItsOwnDraftsThroughRetriesAndEdits) {
  Conversation conversation(model_, drafter_for(model_, "model", 3));
  int64_t cached = 0;
  for (const char* last : {"Why?", "Why?", "Why not, then?"}) {
    const Prompt prompt =
        prompt_of(*model_, {{"user", "Hello"}, {"assistant", "Good day"}, {"user", last}});
    const ReplyStats stats = conversation.reply(prompt, greedy(21)).stats;
    EXPECT_EQ(stats.drafted, 15);
    EXPECT_EQ(stats.accepted, 15);
    cached += stats.cached_tokens;
  }
  EXPECT_GT(cached, 40);
}

TEST_P(EachTrunk, AModelForeseesItsOwnDrawsAndPenalties) {
  const Prompt prompt = ids_prompt(*model_, some_ids(20));
  for (const SamplingOptions& sampling :
       {SamplingOptions{.temperature = 1, .seed = 1},
        {.temperature = 0.8F, .top_k = 40, .top_p = 0.9F, .repeat_penalty = 1.5F, .seed = 2},
        {.temperature = 0, .frequency_penalty = 2}}) {
    ReplyOptions options = greedy(41);
    options.sampling = sampling;
    const Reply reply =
        Conversation(model_, drafter_for(model_, "model", 3)).reply(prompt, options);
    EXPECT_EQ(reply.ids, cold(model_, prompt, options).reply.ids);
    EXPECT_EQ(reply.stats.drafted, 30);
    EXPECT_EQ(reply.stats.accepted, 30);
  }
}

TEST_P(EachTrunk, ASmallModelReadsOnlyTheEndsOfALongTextAndOnlyWhenAsked) {
  const std::vector<TokenId> text = some_ids(3000);
  const auto draft_source = draft_source_for(model_, "model");
  draft_source->commit({.tokens = std::span(text).first(2999)});
  std::vector<MemoryBlock> blocks;
  draft_source->list_memory(blocks);
  EXPECT_TRUE(blocks.empty());

  std::vector<TokenId> ends(text.begin(), text.begin() + 16);
  ends.insert(ends.end(), text.end() - 144, text.end());
  const auto brief = draft_source_for(model_, "model");
  brief->commit({.tokens = std::span(ends).first(159)});
  EXPECT_NEAR(draft_source->arrears(), brief->arrears(), brief->arrears() / 100);
  const std::vector<Guess> found = guesses_of(*draft_source, text, 3);
  const std::vector<Guess> wanted = guesses_of(*brief, ends, 3);
  EXPECT_EQ(tokens_of(found), tokens_of(wanted));
  EXPECT_EQ(found.at(2).confidence, wanted.at(2).confidence);
  EXPECT_EQ(draft_source->arrears(), 0);

  draft_source->rewind(50);
  expect_as_fresh(*draft_source, "model", {text.begin(), text.begin() + 51});
}

TEST_P(EachTrunk, AHeadGoesWithoutRowsThatWereRestored) {
  const std::vector<TokenId> text = some_ids(60);
  const auto draft_source = draft_source_for(model_, "mtp");
  commit(*draft_source, text, 0, 10);
  draft_source->commit({.first = 10, .tokens = std::span(text).subspan(10, 30)});
  EXPECT_TRUE(guesses_of(*draft_source, std::span(text).first(41), 2).empty());
  commit(*draft_source, text, 40, 59);
  EXPECT_EQ(guesses_of(*draft_source->fork(), text, 2).size(), 2);
  draft_source->rewind(0);
  commit(*draft_source, text, 0, 59);
  expect_as_fresh(*draft_source, "mtp", text);
}

TEST_P(EachTrunk, GuessesDoNotDependOnHowRowsCameOrOnEarlierGuesses) {
  const std::vector<TokenId> text = some_ids(120);
  for (const std::string name : {"mtp", "model"}) {
    const auto draft_source = draft_source_for(model_, name);
    int64_t done = 0;
    for (const int64_t rows : {1, 2, 3, 40, 1, 1, 4, 33, 2}) {
      commit(*draft_source, text, done, done + rows);
      done += rows;
      std::vector<TokenId> history(text.begin(), text.begin() + done + 1);
      if (rows == 4) history.back() ^= 1;  // A token that is chosen, but never taken in.
      if (rows != 2) expect_as_fresh(*draft_source, name, history);
    }
  }
}

TEST_P(EachTrunk, AForkGoesItsOwnWay) {
  const std::vector<TokenId> text = some_ids(90);
  for (const std::string name : {"mtp", "model"}) {
    const auto draft_source = draft_source_for(model_, name);
    commit(*draft_source, text, 0, 60);
    commit(*draft_source, text, 60, 70);
    for (const int64_t kept : {70, 65, 60, 59, 30, 1, 0}) {
      if (kept < 70 && kept > 0 && name == "mtp" && !model_->can_cut_state()) continue;
      const auto fork = draft_source->fork();
      fork->rewind(kept);
      std::vector<TokenId> other(text.begin(), text.begin() + kept);
      for (const TokenId id : some_ids(10, 2)) other.push_back(id);
      commit(*fork, other, kept, kept + 9);
      expect_as_fresh(*fork, name, other);
    }
    commit(*draft_source, text, 70, 89);
    expect_as_fresh(*draft_source, name, text);
  }
}

TEST_P(EachTrunk, DeeperGuessesFeedTheHeadItsOwnHiddenState) {
  const std::vector<TokenId> text = {5, 6};
  const auto draft_source = draft_source_for(model_, "mtp");
  commit(*draft_source, text, 0, 1);
  Head head(model_, head_of(*model_));
  const auto state = head.new_state();
  std::vector<float> hidden(forward_.hidden().begin(), forward_.hidden().end());
  std::vector<float> embedding(hidden.size());
  TokenId token = text[1];
  int32_t row = 0;
  for (const Guess& found : guesses_of(*draft_source, text, 5)) {
    model_->embeddings().fetch_row(token, embedding);
    const Position position{row, row, row};
    const auto logits = head.predict(*state, {embedding, hidden, {&position, 1}});
    const Candidate wanted =
        Sampler({}, 0).foresee(logits, {}, {}, nullptr, 1).value_or(Candidate{});
    EXPECT_EQ(found.token, wanted.id);
    EXPECT_EQ(found.confidence, wanted.probability);
    hidden.assign(head.hidden().begin(), head.hidden().end());
    token = wanted.id;
    ++row;
  }
  EXPECT_EQ(row, 5);
}

}  // namespace
}  // namespace minnow::llm
