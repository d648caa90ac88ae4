#include "base/content_id.h"

#include <gtest/gtest.h>

namespace minnow {
namespace {

// The expected values are those of Python's hashlib.blake2b(text, digest_size=32).
TEST(ContentId, IsBlake2bOfAllTheParts) {
  EXPECT_EQ(to_hex(ContentHasher().finish()),
            "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8");
  EXPECT_EQ(to_hex(ContentHasher().add("a").add("").add("bc").finish()),
            "bddd813c634239723171ef3fee98579b94964e3bb1cb3e427262c8c068d52319");
}

}  // namespace
}  // namespace minnow
