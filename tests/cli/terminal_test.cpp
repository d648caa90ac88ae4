#include <gtest/gtest.h>

#include "base/utf8.h"
#include "cli/format.h"
#include "cli/progress.h"

namespace minnow::cli {
namespace {

TEST(Format, SizesAndDurations) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(84'300'000), "84.3 MB");
  EXPECT_EQ(format_bytes(999'990), "1.0 MB");
  EXPECT_EQ(format_bytes(1'176'647'702), "1.18 GB");
  EXPECT_EQ(format_duration(59.7), "1:00");
  EXPECT_EQ(format_duration(3723), "1:02:03");
}

TEST(Format, TablesAlignByCharacters) {
  EXPECT_EQ(format_table({{"é", "1"}, {"abc", "2"}}, 1), " é    1\n abc  2\n");
}

TEST(Format, ControlCharactersCannotDriveATerminal) {
  EXPECT_EQ(harmless("a\033]0;title\a\b\r\n\t🦦"), "a␛]0;title␇␈\n\t🦦");
  EXPECT_EQ(harmless("\xC2\x9B\x9B\x7F"), "\uFFFD\uFFFD\uFFFD");
}

TEST(ProgressMeter, AQuickTaskShowsNothing) {
  ProgressMeter meter(1, 5);
  EXPECT_FALSE(meter.update({"Packing", 0, 10}, 20.0, 0));
  EXPECT_FALSE(meter.update({"Packing", 10, 10}, 20.5, 0));
  EXPECT_FALSE(meter.update({"Packing", 0, 10}, 30.0, 0));
}

TEST(ProgressMeter, AResumedDownloadsRateCountsOnlyNewBytes) {
  ProgressMeter meter(1, 5);
  const auto at = [&](int64_t megabytes, double now) {
    return meter.update({"Get", megabytes * 1'000'000, 100'000'000, true}, now, 0);
  };
  EXPECT_FALSE(at(40, 0));
  EXPECT_EQ(at(50, 2), "Get  50%  50.0 MB/100.0 MB  5.0 MB/s  0:10 left");
  EXPECT_FALSE(at(60, 3));
  EXPECT_EQ(at(100, 4), "Get 100%  100.0 MB/100.0 MB  15.0 MB/s  in 0:04");
}

TEST(ProgressMeter, LinesFitTheTerminal) {
  const auto line = [](int columns) {
    ProgressMeter meter(1, 1);
    EXPECT_FALSE(meter.update({"模型", 0, 4}, 0, columns));
    return meter.update({"模型", 1, 4}, 20, columns).value();
  };
  EXPECT_EQ(line(80), "模型 [#####---------------]  25%  1/4  20.0 s each  1:00 left");
  for (int columns = 2; columns < 70; ++columns) {
    EXPECT_LT(std::ssize(line(columns)), columns);
    EXPECT_TRUE(is_valid_utf8(line(columns)));
  }
}

}  // namespace
}  // namespace minnow::cli
