#include "text/output/reasoning_splitter.h"

#include <gtest/gtest.h>

namespace minnow::text {
namespace {

/// Checks the parts for every length of piece.
void expect_split(bool starts_in_reasoning, std::string_view stream, const SplitText& expected) {
  for (size_t step = 1; step <= stream.size(); ++step) {
    ReasoningSplitter splitter(starts_in_reasoning);
    SplitText whole;
    const auto add = [&](const SplitText& piece) {
      whole.reasoning += piece.reasoning;
      whole.answer += piece.answer;
    };
    for (size_t at = 0; at < stream.size(); at += step) add(splitter.push(stream.substr(at, step)));
    add(splitter.finish());
    EXPECT_EQ(whole.reasoning, expected.reasoning) << stream << " in pieces of " << step;
    EXPECT_EQ(whole.answer, expected.answer) << stream << " in pieces of " << step;
  }
}

TEST(ReasoningSplitter, TakesAnySpacingAroundTheTags) {
  const SplitText parts{.reasoning = "a < b\n\nso", .answer = "Yes.\n"};
  expect_split(false, "<think>\na < b\n\nso\n</think>\n\nYes.\n", parts);
  expect_split(false, "<think>a < b\n\nso</think>Yes.\n", parts);
  expect_split(false, " \n<think> a < b\n\nso \r\n</think> Yes.\n", parts);
  expect_split(true, "a < b\n\nso\n</think>\n\nYes.\n", parts);
  expect_split(true, "<think>\na < b\n\nso</think>Yes.\n", parts);
}

TEST(ReasoningSplitter, PassesAPlainReplyUnchanged) {
  for (const char* reply : {"  Hi\n", "\n\n", "<thin", "<thing>", "Use <think>x</think> tags"}) {
    expect_split(false, reply, {.reasoning = "", .answer = reply});
  }
}

TEST(ReasoningSplitter, KeepsLaterTagsInTheAnswer) {
  expect_split(true, "</think>a</think><think>b", {.reasoning = "", .answer = "a</think><think>b"});
}

TEST(ReasoningSplitter, KeepsUnfinishedReasoning) {
  expect_split(true, "hm\n</thi", {.reasoning = "hm\n</thi", .answer = ""});
  expect_split(false, "<think>hm \n", {.reasoning = "hm", .answer = ""});
}

TEST(ReasoningSplitter, KnowsWhenItIsInsideReasoning) {
  EXPECT_TRUE(opens_reasoning("assistant\n<think>\n"));
  EXPECT_FALSE(opens_reasoning("<think>\n\n</think>\n\n"));
  EXPECT_FALSE(opens_reasoning(""));
  ReasoningSplitter splitter(false);
  EXPECT_FALSE(splitter.in_reasoning());
  EXPECT_EQ(splitter.push("<think>x").reasoning, "x");
  EXPECT_TRUE(splitter.in_reasoning());
  EXPECT_EQ(splitter.push("</think>y").answer, "y");
  EXPECT_FALSE(splitter.in_reasoning());
}

}  // namespace
}  // namespace minnow::text
