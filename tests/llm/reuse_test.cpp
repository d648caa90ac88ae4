#include <algorithm>

#include "harness.h"
#include "llm/generation.h"

namespace minnow::llm {
namespace {

std::shared_ptr<const image::Image> picture(int width, int height, uint8_t green) {
  image::Image image = image::make_image(width, height);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = i % 3 == 1 ? green : i % 251;
  return std::make_shared<const image::Image>(std::move(image));
}

/// Checks each reply against a cold run's.
class CheckedChat {
 public:
  explicit CheckedChat(std::shared_ptr<const Model> model, int64_t budget = 1 << 30)
      : model_(std::move(model)), conversation_(model_, nullptr, budget) {}

  Reply send(const Prompt& prompt) {
    const Recorded found = record(conversation_, prompt, greedy(12));
    EXPECT_TRUE(identical(found, cold(model_, prompt, greedy(12))));
    return found.reply;
  }
  Conversation& conversation() { return conversation_; }

 private:
  std::shared_ptr<const Model> model_;
  Conversation conversation_;
};

void expect_only_changed_tails(const std::shared_ptr<const Model>& model) {
  CheckedChat chat(model);
  std::vector<Message> messages = {{"system", std::string(2000, 'z')}};
  std::vector<Prompt> sent;
  const auto send = [&] {
    Prompt prompt = prompt_of(*model, messages, /*thinking=*/true);
    int64_t unchanged = 0;
    for (const Prompt& earlier : sent)
      unchanged = std::max(unchanged, prompt.transcript.common_prefix(earlier.transcript));
    const Reply reply = chat.send(prompt);
    // At most the two tokens that open the reasoning are run again.
    EXPECT_GE(reply.stats.cached_tokens, unchanged - 2) << messages.back().text;
    EXPECT_LT(reply.stats.cached_tokens, reply.stats.prompt_tokens);
    sent.push_back(std::move(prompt));
    return reply;
  };
  for (const char* question : {"Name a fruit", "Another", "List both", "Why?", "Thanks"}) {
    messages.push_back({"user", question});
    const Reply reply = send();
    messages.push_back(
        {"assistant", "It is: " + reply.reasoning + reply.text + " and that is all."});
  }
  messages.pop_back();
  EXPECT_GT(send().stats.cached_tokens, 2100);  // A retry.
  messages.resize(6);
  messages.back().text = "Count them";
  send();
  messages = {messages[0], {"user", "Goodbye"}};  // Another chat with the same system prompt.
  EXPECT_GT(send().stats.cached_tokens, 2000);
}

TEST_P(EachFamily, TurnsRetriesAndEditsPrefillOnlyTheChangedTail) {
  expect_only_changed_tails(tiny_model(GetParam()));
}

TEST(Reuse, SuitsTheExportersBundles) {
  const auto shared = test::shared_dir();
  if (!shared) GTEST_SKIP() << "the conformance data is absent";
  for (const char* name : {"llama32-tiny-v36", "qwen35-tiny-v34", "qwen35-tiny-v36"}) {
    SCOPED_TRACE(name);
    expect_only_changed_tails(load(*shared / "bundles" / name));
  }
}

TEST_P(EachFamily, AReplySentBackIsNotRunAgain) {
  const auto model = tiny_model(GetParam());
  CheckedChat chat(model);
  std::vector<TokenId> ids = some_ids(30);
  const Reply first = chat.send(ids_prompt(*model, ids));
  ids.insert(ids.end(), first.ids.begin(), first.ids.end());
  ids.push_back(5);
  EXPECT_EQ(chat.send(ids_prompt(*model, ids)).stats.cached_tokens, 30 + 11);

  ids[35] ^= 1;  // As if the reply's text had been split into other tokens.
  EXPECT_EQ(chat.send(ids_prompt(*model, ids)).stats.cached_tokens,
            model->can_cut_state() ? 35 : 29);
}

TEST_P(EachFamily, NothingLeaksFromAnEarlierChat) {
  const auto model = tiny_model(GetParam());
  CheckedChat chat(model);
  chat.send(prompt_of(*model, {{"user", "My locker code is 7391"}}));
  chat.send(prompt_of(*model, {{"user", "What is my locker code?"}}));
  chat.send(ids_prompt(*model, {7}));
  chat.conversation().clear();
  EXPECT_EQ(chat.send(prompt_of(*model, {{"user", "What is my locker code?"}})).stats.cached_tokens,
            0);
}

TEST_P(EachFamily, CancellingStopsWithinAChunkAndSpoilsNothing) {
  const auto model = tiny_model(GetParam(), {.chunk = 32});
  CheckedChat chat(model);
  const Prompt prompt = ids_prompt(*model, some_ids(300));
  CancelToken cancel;
  int64_t done = 0;
  const Monitor monitor{.on_progress =
                            [&](const Progress& progress) {
                              done = progress.done;
                              if (done == 64) cancel.cancel();
                            },
                        .cancel = &cancel};
  Reply reply = chat.conversation().reply(prompt, greedy(5), monitor);
  EXPECT_EQ(reply.finish_reason, FinishReason::kCancelled);
  EXPECT_EQ(done, 64);
  EXPECT_EQ(chat.send(prompt).stats.cached_tokens, 64);

  cancel.reset();
  ReplyOptions options = greedy(50);
  options.on_delta = [&, tokens = 0](const Delta&) mutable {
    if (++tokens == 3) cancel.cancel();
  };
  reply = chat.conversation().reply(prompt, options, {.cancel = &cancel});
  EXPECT_EQ(reply.ids.size(), 3U);
  EXPECT_EQ(reply.finish_reason, FinishReason::kCancelled);

  options.on_delta = [](const Delta&) { throw Error(ErrorCode::kIo, "broken pipe"); };
  EXPECT_TRUE(
      test::fails_with([&] { chat.conversation().reply(prompt, options); }, {"broken pipe"}));
  EXPECT_EQ(chat.send(prompt).stats.cached_tokens, 299);
}

TEST_P(EachFamily, APassCutShortSpoilsNothing) {
  const auto model = tiny_model(GetParam(), {.chunk = 32});
  PrefixCache cache(model, nullptr, 1 << 30);
  const Prompt prompt = ids_prompt(*model, some_ids(100));
  Batch batch(model);
  Generation first(cache, prompt, greedy(4));
  batch.step(std::array{&first});
  first.next_segment(32).state->rewind(
      0);  // What a runner does to state that it had begun to change.
  first.abandon(std::make_exception_ptr(Error(ErrorCode::kCancelled, "interrupted")));
  EXPECT_EQ(first.take_reply().finish_reason, FinishReason::kCancelled);

  Recorded found;
  Generation second(cache, prompt, recording(found, greedy(4)));
  while (!second.finished()) batch.step(std::array{&second});
  found.reply = second.take_reply();
  EXPECT_TRUE(identical(found, cold(model, prompt, greedy(4))));
}

/// What a checkpoint of up to a page of rows holds.
int64_t entry_bytes(const std::shared_ptr<const Model>& model) {
  const auto state = model->new_state();
  Forward(model).feed(*state, some_ids(50));
  int64_t bytes = 0;
  for (const MemoryBlock& block : state->fork()->memory()) bytes += block.bytes;
  return bytes;
}

TEST_P(EachFamily, TheCacheCountsSharedPagesOnce) {
  const auto model = tiny_model(GetParam());
  const int64_t page = 64 * model->facts().state.per_row;
  const int64_t one = entry_bytes(model);
  Forward forward(model);
  const auto bytes_of_two = [&](bool forked) {
    PrefixCache cache(model, nullptr, 1 << 30);
    const std::vector<TokenId> start = some_ids(4 * 64);
    const auto trunk = model->new_state();
    forward.feed(*trunk, start);
    for (const TokenId last : {1, 2}) {
      Transcript transcript{start};
      transcript.ids.push_back(last);
      const auto state = forked ? trunk->fork() : model->new_state();
      forward.feed(*state, std::span(transcript.ids).subspan(state->length()));
      cache.keep(transcript, {state->fork()});
    }
    return cache.bytes();
  };
  const int64_t apart = bytes_of_two(false);
  EXPECT_GE(apart - 2 * one, 8 * page);
  EXPECT_EQ(bytes_of_two(true) - 2 * one, (apart - 2 * one) / 2);
}

TEST_P(EachFamily, TheCacheKeepsToItsBudget) {
  const auto model = tiny_model(GetParam());
  const int64_t one = entry_bytes(model);
  PrefixCache cache(model, nullptr, 3 * one);
  Batch batch(model);
  for (uint32_t seed = 0; seed < 10; ++seed) {
    Generation generation(cache, ids_prompt(*model, some_ids(50, seed)), greedy(4));
    while (!generation.finished()) batch.step(std::array{&generation});
    EXPECT_LE(cache.bytes(), 4 * one);
  }
  EXPECT_EQ(cache.resume({some_ids(50, 9)}).memory.state->length(), 49);
  EXPECT_EQ(cache.resume({some_ids(50, 0)}).memory.state->length(), 0);
}

TEST_P(EachFamily, ScopesShareNoPrefixAndABusyOneEvictsItsOwn) {
  const auto model = tiny_model(GetParam());
  // With the latest entry, that is room for a checkpoint and an end in each of three scopes.
  Conversation conversation(model, nullptr, 5 * entry_bytes(model));
  const auto reused = [&](const std::string& scope, uint32_t seed) {
    ReplyOptions options = greedy(4);
    options.cache_scope = scope;
    return conversation.reply(ids_prompt(*model, some_ids(50, seed)), options).stats.cached_tokens;
  };
  for (const char* scope : {"ann", "", "bob"}) EXPECT_EQ(reused(scope, 0), 0) << scope;
  EXPECT_EQ(reused("ann", 0), 49);
  for (uint32_t seed = 1; seed < 10; ++seed) reused("bob", seed);
  EXPECT_EQ(reused("ann", 0), 49);
  EXPECT_EQ(reused("bob", 1), 0);
}

TEST_P(EachFamily, BatchedRepliesEqualEachAlone) {
  const auto model = tiny_model(GetParam(), {.threads = 2, .chunk = 24});
  PrefixCache cache(model, nullptr, 1 << 30);
  const std::vector<Prompt> prompts = {
      ids_prompt(*model, some_ids(3, 1)), ids_prompt(*model, some_ids(90, 2)),
      ids_prompt(*model, some_ids(70, 2)), ids_prompt(*model, some_ids(1, 3))};
  ReplyOptions options = greedy(25);
  options.sampling = {.temperature = 1, .repeat_penalty = 1.2F, .seed = 4};
  ReplyOptions failing = options;
  failing.on_delta = [](const Delta&) { throw Error(ErrorCode::kIo, "broken pipe"); };
  Generation doomed(cache, prompts[0], failing);

  std::vector<Recorded> found(prompts.size());
  std::deque<Generation> generations;
  std::vector<Generation*> running = {&doomed};
  Batch batch(model);
  while (generations.size() < prompts.size() || !running.empty()) {
    if (const size_t i = generations.size(); i < prompts.size()) {
      running.push_back(&generations.emplace_back(cache, prompts[i], recording(found[i], options)));
    }
    batch.step(running);
    std::erase_if(running, [](const Generation* generation) { return generation->finished(); });
  }
  EXPECT_TRUE(test::fails_with([&] { (void)doomed.take_reply(); }, {"broken pipe"}));
  for (size_t i = 0; i < prompts.size(); ++i) {
    found[i].reply = generations[i].take_reply();
    EXPECT_TRUE(identical(found[i], cold(model, prompts[i], options))) << i;
  }
}

TEST(Pictures, ArePlacedAsTheirLayoutsSay) {
  const auto grid = std::make_shared<const MediaLayout>(
      MediaLayout{.ids = std::vector<TokenId>(4),
                  .positions = {{0, 0, 0}, {0, 0, 1}, {0, 1, 0}, {0, 1, 1}},
                  .advance = 2});
  const auto line = std::make_shared<const MediaLayout>(
      MediaLayout{.ids = std::vector<TokenId>(2), .advance = 2});
  const Transcript transcript{std::vector<TokenId>(13), {{1, grid}, {6, line}, {9, grid}}};
  const Position wanted[] = {{0, 0, 0}, {1, 1, 1}, {1, 1, 2}, {1, 2, 1}, {1, 2, 2},
                             {3, 3, 3}, {4, 4, 4}, {5, 5, 5}, {6, 6, 6}, {7, 7, 7},
                             {7, 7, 8}, {7, 8, 7}, {7, 8, 8}, {9, 9, 9}};
  for (int row = 0; row < std::ssize(wanted); ++row)
    EXPECT_EQ(transcript.position(row), wanted[row]) << row;
}

TEST(Pictures, AreToldApartByContent) {
  const auto model = tiny_model("qwen3_5", {.chunk = 50});
  CheckedChat chat(model);
  const auto red = picture(64, 64, 0);
  const auto yellow = picture(64, 64, 255);
  std::vector<Message> messages = {{"user", "Which is redder?", {red, yellow}}};
  const Prompt first = prompt_of(*model, messages);
  const Prompt swapped = prompt_of(*model, {{"user", "Which is redder?", {yellow, red}}});
  ASSERT_EQ(first.transcript.media.size(), 2U);
  EXPECT_EQ(first.ids(), swapped.ids());
  chat.send(first);
  EXPECT_LE(chat.send(swapped).stats.cached_tokens, first.transcript.media[0].first);
  EXPECT_NE(cold(model, first, greedy(1)).logits, cold(model, swapped, greedy(1)).logits);
  EXPECT_TRUE(
      identical(cold(model, first, greedy(3)), cold(tiny_model("qwen3_5"), first, greedy(3))));

  messages[0].images[0] = picture(64, 64, 0);  // The same pixels, decoded again.
  messages.push_back({"assistant", "The first."});
  messages.push_back({"user", "And this?", {picture(96, 400, 9)}});
  EXPECT_EQ(chat.send(prompt_of(*model, messages)).stats.cached_tokens, first.turn_end);
  EXPECT_GT(first.turn_end, first.transcript.media[1].end());
}

}  // namespace
}  // namespace minnow::llm
