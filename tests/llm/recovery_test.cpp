// Replies that lose their state, or share a pass with one that fails.

#include <algorithm>

#include "base/files.h"
#include "harness.h"
#include "llm/draft/governor.h"
#include "llm/draft/lookup.h"
#include "llm/generation.h"
#include "models/tiny_model.h"

namespace minnow::llm {
namespace {

TEST_P(EachFamily, ASuspendedReplyGoesOnExactlyAsItWouldHave) {
  const auto model = tiny_model(GetParam(), {.chunk = 16});
  Message question{"user", "Hello hello hello hello"};
  if (model->facts().sees_images) {
    question.images.push_back(std::make_shared<const image::Image>(image::Image{
        .width = 64, .height = 64, .channels = 3, .pixels = std::vector<uint8_t>(12288, 9)}));
  }
  const Prompt prompt = prompt_of(*model, {question});
  ReplyOptions options = greedy(12);
  options.sampling = {.temperature = 1, .repeat_penalty = 1.2F, .seed = 4};
  const Recorded wanted = cold(model, prompt, options);
  for (const int64_t budget : {0, 1 << 30}) {
    for (const int pass : {1, 4, 8}) {
      DraftSources lookup;
      lookup.push_back(make_lookup_draft_source());
      PrefixCache cache(model, make_fixed_drafter(std::move(lookup), 3), budget);
      Batch batch(model);
      Recorded found;
      Generation generation(cache, prompt, recording(found, options));
      for (int done = 0; !generation.finished(); ++done) {
        if (done == pass || done == pass + 2) generation.suspend();
        batch.step(std::array{&generation});
      }
      found.reply = generation.take_reply();
      EXPECT_TRUE(identical(found, wanted)) << budget << " " << pass;
      EXPECT_EQ(found.reply.stats.cached_tokens, 0);
    }
  }
}

TEST_P(EachFamily, ANumberThatTheCacheCannotHoldFailsOnlyItsOwnReply) {
  constexpr TokenId kSpoilt = 300;
  const test::TempDir dir;
  const test::TinyModel shape{.family = GetParam(), .tied = false};
  const auto table = test::write_tiny_bundle(dir / "model", shape) / "embeddings_bf16.bin";
  std::string rows = read_file(table);
  std::fill_n(rows.begin() + kSpoilt * shape.width * 2, shape.width * 2, '\xFF');
  write_file(table, rows);
  const auto model = load(dir / "model");

  ReplyOptions options = greedy(10);
  options.sampling.logit_bias = {{kSpoilt, -100}};
  const Prompt sound = ids_prompt(*model, {1, 2, 3});
  PrefixCache cache(model, nullptr, 1 << 30);
  Batch batch(model);
  Recorded found;
  Generation survivor(cache, sound, recording(found, options));
  for (int pass = 0; pass < 3; ++pass) batch.step(std::array{&survivor});
  Generation doomed(cache, ids_prompt(*model, {5, kSpoilt, 6}), options);
  while (!survivor.finished() || !doomed.finished()) batch.step(std::array{&survivor, &doomed});

  EXPECT_TRUE(
      test::fails_with([&] { (void)doomed.take_reply(); }, {"a key or value at position 1"}));
  found.reply = survivor.take_reply();
  EXPECT_TRUE(identical(found, cold(model, sound, options)));
}

}  // namespace
}  // namespace minnow::llm
