#include "llm/loop_detector.h"

#include <gtest/gtest.h>

#include <numeric>

namespace minnow::llm {
namespace {

/// A passage of `length` tokens, `times` over. Each time, its first token is another.
std::vector<text::TokenId> repeated_passage(int length, int times) {
  std::vector<text::TokenId> passage(length);
  std::iota(passage.begin(), passage.end(), 0);
  std::vector<text::TokenId> text;
  for (int time = 0; time < times; ++time) {
    passage[0] = length + time;
    text.insert(text.end(), passage.begin(), passage.end());
  }
  return text;
}

TEST(LoopDetector, NoticesLongCirclesAndThoseThatVary) {
  EXPECT_TRUE(LoopDetector().loops(repeated_passage(40, 10)));
  EXPECT_TRUE(LoopDetector().loops(repeated_passage(700, 4)));
}

TEST(LoopDetector, AllowsDraftsToBeQuotedAndListsToBeWorkedThrough) {
  EXPECT_FALSE(LoopDetector().loops(repeated_passage(700, 3)));
  EXPECT_FALSE(LoopDetector().loops(repeated_passage(12, 200)));
  EXPECT_FALSE(LoopDetector().loops(repeated_passage(130'000, 1)));
}

}  // namespace
}  // namespace minnow::llm
