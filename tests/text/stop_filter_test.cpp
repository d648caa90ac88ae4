#include "text/output/stop_filter.h"

#include <gtest/gtest.h>

namespace minnow::text {
namespace {

/// Checks the output for every length of piece.
void expect_filtered(const std::vector<std::string>& stops, std::string_view stream,
                     std::string_view shown, const std::optional<std::string>& matched) {
  for (size_t step = 1; step <= stream.size(); ++step) {
    StopFilter filter(stops);
    std::string out;
    for (size_t at = 0; at < stream.size(); at += step) out += filter.push(stream.substr(at, step));
    EXPECT_EQ(out + filter.finish(), shown) << "in pieces of " << step;
    EXPECT_EQ(filter.matched(), matched);
  }
}

TEST(StopFilter, SendsAFalseStartOnce) {
  expect_filtered({"END."}, "ENDLESS sea END. more", "ENDLESS sea ", "END.");
}

TEST(StopFilter, ReleasesHeldTextAtTheEnd) { expect_filtered({"END."}, "OPEN", "OPEN", {}); }

TEST(StopFilter, FindsAStopThatOverlapsAFalseStart) {
  expect_filtered({"aab"}, "xaaaab", "xaa", "aab");
  expect_filtered({"abac"}, "ababac!", "ab", "abac");
}

TEST(StopFilter, TakesTheFirstStopToBeCompleted) {
  expect_filtered({"abcd", "bc"}, "xabcd", "xa", "bc");
  expect_filtered({"bc", "abc"}, "xabcd", "x", "abc");
}

TEST(StopFilter, IgnoresEmptyStops) { expect_filtered({""}, "text", "text", {}); }

TEST(StopFilter, HoldsBackOnlyWhatMayBecomeAStop) {
  StopFilter filter({"é!", "\n\nUser"});
  EXPECT_EQ(filter.push("è café"), "è caf");
  EXPECT_EQ(filter.push("\n"), "é");
  EXPECT_EQ(filter.push("x"), "\nx");
}

}  // namespace
}  // namespace minnow::text
