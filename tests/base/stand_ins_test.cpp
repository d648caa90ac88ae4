// What stands in for functions that some systems lack, against those functions.

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "base/decimal.h"
#include "base/search.h"

namespace minnow {
namespace {

template <typename Real>
void expect_same_reading(const std::string& text) {
  Real expected = 7;
  Real found = 7;
  const char* end = text.data() + text.size();
  const auto [stop, error] = from_decimal(text.data(), end, expected);
  const std::from_chars_result result = from_decimal_by_strtod(text.data(), end, found);
  EXPECT_EQ(result.ptr - text.data(), stop - text.data()) << text;
  EXPECT_EQ(result.ec, error) << text;
  EXPECT_EQ(testing::PrintToString(found), testing::PrintToString(expected)) << text;
  EXPECT_TRUE(found == expected || text == "nan") << text;
}

TEST(Decimals, AreReadByStrtodAsByFromChars) {
  for (const char* text : {"",
                           "0",
                           "-0.0",
                           "0.1",
                           "-12.5e3",
                           "1E-7",
                           "1e+2",
                           ".5",
                           "5.",
                           ".",
                           "-",
                           "+1",
                           " 1",
                           "1,5",
                           "0x10",
                           "1e",
                           "1e+",
                           "2e5x",
                           "inf",
                           "nan",
                           "1e999",
                           "1e-999",
                           "-Infinity",
                           "0e999",
                           "3.4028236e38",
                           "1e99999999999999999999",
                           "0.1000000000000000055511151231257827"}) {
    expect_same_reading<float>(text);
    expect_same_reading<double>(text);
  }
}

TEST(Search, FindsWhatTheLibraryFinds) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string text(400, 'a');
    for (char& letter : text) letter = random() % 12 == 0 ? 'b' : 'a';
    std::string needle = text.substr(random() % 300, 25 + random() % 30);
    if (round % 3 == 0) needle.back() = 'b';
    const size_t from = random() % 200;
    EXPECT_EQ(find_in_linear_time(text, needle, from), text.find(needle, from));
  }
}

}  // namespace
}  // namespace minnow
