#include "llm/vision/vision_encoder.h"

#include <algorithm>

#include "base/memory.h"
#include "execute/execute.h"
#include "llm/vision/tower.h"
#include "support/fixtures.h"

namespace minnow::llm {
namespace {

constexpr int64_t kWidth = 192;

image::Image plain_picture(uint8_t grey) {
  image::Image image = image::make_image(64, 64);
  std::ranges::fill(image.pixels, grey);
  return image;
}

/// A folder in which a test puts together a bundle from the conformance data.
class VisionEncoderTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::shared_dir()) GTEST_SKIP() << "the conformance data is absent";
    for (const char* name : {"config.json", "llm_config.json"}) link(name, name);
  }

  void link(const char* source, const char* name) {
    std::filesystem::create_symlink(*test::shared_dir() / "bundles/qwen35-tiny-v34" / source,
                                    folder_ / name);
  }

  void link_tower() {
    for (const char* name : {"visual.mnn", "visual.mnn.weight"}) link(name, name);
  }

  [[nodiscard]] Bundle bundle() const { return Bundle::open(folder_.path()); }

  [[nodiscard]] VisionEncoder encoder(VisionOptions options = {.width = kWidth}) const {
    return {bundle(), make_cpu_backend({.threads = 1}), std::move(options)};
  }

 private:
  test::TempDir folder_;
};

TEST_F(VisionEncoderTest, OpensEachFileOnlyWhenItIsNeeded) {
  VisionEncoder vision = encoder();
  EXPECT_TRUE(test::fails_with([&] { (void)vision.grid(64, 64); }, {"visual.mnn"}));
  link("visual.mnn", "visual.mnn");
  EXPECT_EQ(token_count(vision.grid(4032, 3024)), 768);
  EXPECT_EQ(token_count(encoder({.max_pixels = 4096}).grid(1, 1)), 4);
}

TEST_F(VisionEncoderTest, RefusesAnotherKindOfTowerByName) {
  link("llm.mnn", "visual.mnn");
  EXPECT_TRUE(test::fails_with([&] { (void)encoder().grid(64, 64); },
                               {"visual.mnn", "qwen3_5", "logits_index"}));
}

TEST_F(VisionEncoderTest, RefusesATowerOfAnotherWidth) {
  link_tower();
  EXPECT_TRUE(test::fails_with([&] { (void)encoder({.width = 64}).encode(plain_picture(0), {}); },
                               {"visual.mnn", "192", "64"}));
}

TEST_F(VisionEncoderTest, NeedsNoMaskBuffer) {
  link_tower();
  const Graph graph = Tower(bundle()).import(kWidth);
  EXPECT_EQ(graph.find_input("attention_mask"), -1);
  EXPECT_EQ(test::count_ops<op::Mask>(graph), 0);
}

TEST_F(VisionEncoderTest, TellsPicturesApartByContent) {
  link_tower();
  VisionEncoder vision = encoder();
  const auto dark = vision.encode(plain_picture(10), {});
  EXPECT_EQ(std::ssize(dark->embeddings), 64 * kWidth);
  EXPECT_NE(vision.encode(plain_picture(200), {})->embeddings, dark->embeddings);
  EXPECT_EQ(vision.encode(plain_picture(10), {}), dark);
}

TEST_F(VisionEncoderTest, WorksAfterBeingCancelled) {
  link_tower();
  VisionEncoder vision = encoder();
  CancelToken token;
  token.cancel();
  EXPECT_THROW((void)vision.encode(plain_picture(10), {.cancel = &token}), Error);
  EXPECT_EQ(vision.encode(plain_picture(10), {})->embeddings,
            encoder().encode(plain_picture(10), {})->embeddings);
}

TEST_F(VisionEncoderTest, StaysTheSameOverAHundredPictures) {
  link_tower();
  VisionEncoder vision = encoder({.width = kWidth, .cache_bytes = 0});
  const auto first = vision.encode(plain_picture(0), {});
  [[maybe_unused]] int64_t settled = 0;
  for (int index = 1; index <= 100; ++index) {
    const auto result = vision.encode(plain_picture(index % 2), {});
    EXPECT_EQ(result->embeddings == first->embeddings, index % 2 == 0);
    if (index == 10) settled = peak_resident_memory();
  }
#ifndef __SANITIZE_ADDRESS__  // It holds on to freed memory.
  EXPECT_LT(peak_resident_memory() - settled, 2 << 20);
#endif
}

}  // namespace
}  // namespace minnow::llm
