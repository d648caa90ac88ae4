#include "allocations/allocations.h"
#include "harness.h"

namespace minnow::llm {
namespace {

TEST_P(EachFamily, DecodingTakesMemoryOnlyOnceIn1024Tokens) {
  const auto model = tiny_model(GetParam());
  std::vector<int64_t> counts;  // When each token came.
  counts.reserve(2000);
  ReplyOptions options = greedy(1100);
  options.sampling = {.temperature = 1, .top_k = 20, .repeat_penalty = 1.1F, .seed = 1};
  options.on_delta = [&](const Delta&) { counts.push_back(test::allocations()); };
  Conversation(model).reply(prompt_of(*model, {{"user", "Hi"}}), options);

  std::vector<size_t> allocating;
  for (size_t token = 2; token < 1100; ++token) {
    if (counts.at(token) != counts[token - 1]) allocating.push_back(token);
  }
  EXPECT_EQ(allocating, std::vector<size_t>{1025});
}

}  // namespace
}  // namespace minnow::llm
