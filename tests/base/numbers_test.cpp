#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "base/checked.h"
#include "base/cpu_features.h"
#include "base/half.h"
#include "base/hash.h"
#include "base/scalar_ops.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

TEST(Half, EveryValueRoundTripsAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const int mantissa = (bits & 1023) + (exponent > 0 ? 1024 : 0);
    const float value = std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - 25);
    ASSERT_EQ(half_to_float(bits), value);
    ASSERT_EQ(float_to_half(-value), bits | 0x8000);
    const float tie = value + std::ldexp(0.5F, std::max(exponent, 1) - 25);
    ASSERT_EQ(float_to_half(tie), bits + bits % 2);
    ASSERT_EQ(float_to_half(std::nextafter(tie, 0.0F)), bits);
  }
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(1.00390625F)), 1.0F);
}

TEST(Hash, ChangesWithEveryByteAndWithLength) {
  std::set<uint64_t> seen;
  std::string text(100, '\0');
  for (size_t length = 0; length <= text.size(); ++length) {
    EXPECT_TRUE(seen.insert(hash_text(text.substr(0, length))).second);
  }
  for (char& byte : text) {
    byte = 1;
    EXPECT_TRUE(seen.insert(hash_text(text)).second);
    byte = 0;
  }
}

TEST(ScalarOps, IntegersHaveNoUndefinedCase) {
  EXPECT_EQ(evaluate(BinaryFn::kDiv, -7, 2), -3);
  EXPECT_EQ(evaluate(BinaryFn::kFloorDiv, -7, 2), -4);
  EXPECT_EQ(evaluate(BinaryFn::kFloorMod, -7, 2), 1);
  EXPECT_EQ(evaluate(BinaryFn::kDiv, 1, 0), 0);
  EXPECT_EQ(evaluate(BinaryFn::kDiv, INT32_MIN, -1), INT32_MIN);
  EXPECT_EQ(truncate_to_int(1e30F), INT32_MAX);
  EXPECT_TRUE(test::fails_with([] { (void)checked_mul(INT64_MAX, 2); }, {"out of range"}));
}

TEST(Isa, IncludesOnlyWhatItExtends) {
  EXPECT_TRUE(isa_includes(Isa::kAvx512Vnni, Isa::kAvx2));
  EXPECT_FALSE(isa_includes(Isa::kAvx512Vnni, Isa::kAvxVnni));
  EXPECT_FALSE(isa_includes(Isa::kAvx2, Isa::kNeon));
  EXPECT_EQ(supported_isas().back(), Isa::kPortable);
}

}  // namespace
}  // namespace minnow
