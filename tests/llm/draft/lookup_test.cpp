#include "llm/draft/lookup.h"

#include <numeric>

#include "../harness.h"
#include "guessing.h"
#include "llm/draft/past_replies.h"

namespace minnow::llm {
namespace {

using Ids = std::vector<TokenId>;

std::vector<Guess> look_up(const Ids& history, int count) {
  const auto draft_source = make_lookup_draft_source();
  draft_source->commit({.tokens = std::span(history).first(history.size() - 1)});
  return guesses_of(*draft_source, history, count);
}

TEST(Lookup, GuessesWhatFollowedBefore) {
  EXPECT_EQ(tokens_of(look_up({1, 2, 3, 4, 5, 9, 1, 2}, 3)), (Ids{3, 4, 5}));
  EXPECT_TRUE(look_up({1, 2, 3, 4}, 3).empty());
  EXPECT_TRUE(look_up({1}, 3).empty());
}

TEST(Lookup, PrefersTheLongerMatchAndThenTheLater) {
  EXPECT_EQ(tokens_of(look_up({1, 2, 3, 40, 9, 2, 3, 50, 1, 2, 3}, 1)), Ids{40});
  EXPECT_EQ(tokens_of(look_up({8, 2, 3, 40, 9, 2, 3, 50, 1, 2, 3}, 1)), Ids{50});
}

TEST(Lookup, ContinuesARepetitionPastThePresent) {
  EXPECT_EQ(tokens_of(look_up({5, 6, 5, 6}, 5)), (Ids{5, 6, 5, 6, 5}));
}

TEST(Lookup, IsMoreConfidentOfALongerMatch) {
  EXPECT_GT(look_up({1, 2, 3, 4, 5, 1, 2, 3, 4}, 1)[0].confidence,
            2 * look_up({1, 2, 3, 4, 5, 9, 4}, 1)[0].confidence);
}

TEST(Lookup, ResumesACopyAfterAnEdit) {
  Ids source(40);
  std::iota(source.begin(), source.end(), 100);
  Ids history = source;
  history.insert(history.end(), {121, 7});  // A later and misleading use of the token 121.
  Ids reply = source;
  reply[20] = 8;
  const auto draft_source = make_lookup_draft_source();
  draft_source->commit({.tokens = history});
  for (size_t i = 0; i + 1 < reply.size(); ++i) {
    history.push_back(reply[i]);
    const Ids guessed = tokens_of(guesses_of(*draft_source, history, 1));
    if (i != 20) {
      EXPECT_EQ(guessed, Ids{source[i + 1]}) << i;
    }
    draft_source->commit({.first = std::ssize(history) - 1, .tokens = {&reply[i], 1}});
  }
}

TEST(Lookup, FindsAPassageFarBackInALongText) {
  Ids history = some_ids(20000);
  const Ids passage(history.begin() + 50, history.begin() + 66);
  history.insert(history.end(), passage.begin(), passage.begin() + 10);
  EXPECT_EQ(tokens_of(look_up(history, 6)), Ids(passage.begin() + 10, passage.end()));
}

Ids recalled(DraftSource& original, std::string_view scope, const Ids& history) {
  const auto fork = original.fork();
  fork->commit({.tokens = std::span(history).first(history.size() - 1)});
  return tokens_of(guesses_of(*fork, history, 8, scope));
}

TEST(Lookup, RecallsTheRepliesOfItsOwnScopeOnly) {
  const auto source = make_lookup_draft_source();
  source->fork()->remember("ann", Ids{1, 2, 3, 4, 5});
  source->fork()->remember("ann", Ids{6, 7, 8});
  EXPECT_EQ(recalled(*source, "ann", {9, 1, 2}), (Ids{3, 4, 5}));
  EXPECT_EQ(recalled(*source, "ann", {2, 9, 1, 2}), (Ids{3, 4, 5}));
  EXPECT_EQ(recalled(*source, "bob", {9, 1, 2}), Ids{});
  EXPECT_EQ(recalled(*source, "", {9, 1, 2}), Ids{});
  source->forget_replies();
  EXPECT_EQ(recalled(*source, "ann", {9, 1, 2}), Ids{});
}

TEST(Lookup, ForgetsTheOldestRepliesAndScopes) {
  const auto source = make_lookup_draft_source();
  source->remember("quiet", Ids{1, 2, 3});
  source->remember("busy", Ids{1, 2, 3});
  for (int i = 0; i < 3; ++i) source->remember("busy", Ids(PastReplies::kTokensOfScope, 7));
  source->remember("busy", Ids{4, 5, 6});
  EXPECT_EQ(recalled(*source, "busy", {1, 2}), Ids{});
  EXPECT_EQ(recalled(*source, "busy", {4, 5}), Ids{6});
  EXPECT_EQ(recalled(*source, "quiet", {1, 2}), Ids{3});
  for (size_t i = 1; i < PastReplies::kScopes; ++i) source->remember(std::to_string(i), Ids{8, 9});
  EXPECT_EQ(recalled(*source, "quiet", {1, 2}), Ids{});
  EXPECT_EQ(recalled(*source, "busy", {4, 5}), Ids{6});
}

TEST(Lookup, ARewoundForkForgetsExactlyAndLeavesItsSourceAlone) {
  const Ids text = some_ids(3000);
  const auto whole = make_lookup_draft_source();
  whole->commit({.tokens = std::span(text).first(2999)});
  for (const int rows : {0, 1, 255, 256, 257, 1500, 2998}) {
    const auto fork = whole->fork();
    fork->rewind(rows);
    const Ids history(text.begin(), text.begin() + rows + 1);
    EXPECT_EQ(tokens_of(guesses_of(*fork, history, 4)), tokens_of(look_up(history, 4))) << rows;
  }
  EXPECT_EQ(tokens_of(guesses_of(*whole, text, 4)), tokens_of(look_up(text, 4)));
}

}  // namespace
}  // namespace minnow::llm
