#include "image/image.h"

#include "base/base64.h"
#include "image/data_url.h"
#include "support/fixtures.h"

namespace minnow::image {
namespace {

using test::fails_with;

TEST(Image, RefusesSizesThatDoNotFit) {
  EXPECT_TRUE(fails_with([] { (void)make_image(0, 4); }, {"0 x 4", "empty"}));
  EXPECT_TRUE(fails_with([] { (void)make_image(60000, 60000); }, {"60000 x 60000", "too large"}));
  EXPECT_TRUE(fails_with([] { (void)make_image(1, 1, 2); }, {"channels"}));
  EXPECT_TRUE(fails_with([] { (void)resize({2, 2, 3, {1, 2, 3}}, 4, 4); }, {"12 bytes, not 3"}));
  EXPECT_TRUE(fails_with([] { (void)resize(make_image(2, 2), -1, 4); }, {"empty"}));
}

TEST(Image, HashTellsShapesAndPixelsApart) {
  Image changed = make_image(2, 3);
  changed.pixels.back() = 1;
  EXPECT_EQ(content_id(make_image(2, 3)), content_id(make_image(2, 3)));
  EXPECT_NE(content_id(make_image(2, 3)), content_id(make_image(3, 2)));
  EXPECT_NE(content_id(make_image(2, 3)), content_id(changed));
}

TEST(Base64, MatchesTheVectorsOfRfc4648) {
  const std::vector<std::string> expected = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                             "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
  for (size_t size = 0; size < expected.size(); ++size) {
    const std::string bytes("foobar", size);
    EXPECT_EQ(encode_base64(bytes), expected[size]);
    EXPECT_EQ(decode_base64(expected[size]), bytes);
  }
}

TEST(Base64, TakesLineBreaksMissingPaddingAndTheUrlAlphabet) {
  EXPECT_EQ(decode_base64("Zm9v\r\nYg"), "foob");
  EXPECT_EQ(decode_base64("-_8"), "\xFB\xFF");
  EXPECT_TRUE(fails_with([] { (void)decode_base64("Zm*v"); }, {"not valid base64"}));
}

TEST(DataUrl, RoundTripsAndRefusesOtherForms) {
  EXPECT_EQ(make_data_url("image/png", "foo"), "data:image/png;base64,Zm9v");
  EXPECT_EQ(data_url_bytes("DATA:image/png;charset=x;BASE64,Zm9v"), "foo");
  for (const char* url : {"data:", "data:,foo", "data:image/png,foo", "photo.png;base64,Zm9v"}) {
    EXPECT_TRUE(fails_with([&] { (void)data_url_bytes(url); }, {"base64,DATA"})) << url;
  }
}

}  // namespace
}  // namespace minnow::image
