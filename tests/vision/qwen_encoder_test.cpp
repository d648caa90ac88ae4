#include "vision/qwen_encoder.h"

#include <algorithm>

#include "base/memory.h"
#include "execute/execute.h"
#include "formats/mnn/write_graph.h"
#include "load/mnn_bundle/bundle_vision.h"
#include "load/mnn_bundle/tower_import.h"
#include "models/tiny_model.h"
#include "support/fixtures.h"

namespace minnow::vision {
namespace {

constexpr int64_t kWidth = 64;

image::Image plain_picture(uint8_t grey) {
  image::Image image = image::make_image(64, 64);
  std::ranges::fill(image.pixels, grey);
  return image;
}

/// A tower with Qwen2.5-VL's inputs and Qwen3-VL's extra output. Each patch becomes the sum of
/// those that its window mask shows, and the rows stay in the order of the windows.
Graph windowed_tower() {
  constexpr int64_t kPatchSize = kPatchPlanes * 14 * 14;
  GraphBuilder builder;
  const Dim tokens = builder.symbol("tokens");
  const Dim patches = tokens * kGroupPatches;
  ValueId x = builder.input("patches", DType::kF32, {patches, kPatchSize});
  builder.input("position_ids", DType::kI32, {2, patches});
  const ValueId masks = builder.input("attention_mask", DType::kF32, {2, 1, patches, patches});
  const ValueId order = builder.input("window_index", DType::kI32, {tokens});
  x = builder.linear(x, test::random_projection(kWidth / kGroupPatches, kPatchSize, 1));
  const ValueId groups = builder.gather(builder.reshape(x, {tokens, kWidth}), order, 0);
  x = builder.transpose(builder.reshape(groups, {patches, -1}), {1, 0});
  const ValueId visible = builder.unary(UnaryFn::kExp, builder.slice(masks, 0, 1, 1));
  x = builder.reduce(ReduceFn::kSum, builder.mul(builder.reshape(x, {1, -1, 1, patches}), visible),
                     3);
  x = builder.transpose(builder.reshape(x, {-1, patches}), {1, 0});
  builder.output("image_embeds", builder.reshape(x, {tokens, 1, kWidth}));
  const ValueId layer = builder.reshape(groups, {1, tokens, kWidth});
  builder.output("deepstack_feature", builder.concat({layer, layer}, 0));
  return builder.finish();
}

/// A folder in which a test puts together a bundle, from the files of a tiny one.
class QwenEncoderTest : public testing::Test {
 protected:
  QwenEncoderTest() {
    for (const char* name : {"config.json", "llm_config.json"}) link(name, name);
  }

  void link(const char* source, const char* name) {
    static const test::TempDir kParent;
    static const std::filesystem::path kTiny = test::write_tiny_bundle(
        kParent / "tiny", {.family = "qwen3_5", .width = kWidth, .tower = true});
    std::filesystem::create_symlink(kTiny / source, folder_ / name);
  }

  void write_tower(const Graph& graph) { mnn::write_graph(graph, folder_ / "visual.mnn"); }

  void link_tower() {
    for (const char* name : {"visual.mnn", "visual.mnn.weight"}) link(name, name);
  }

  void unlink(const char* name) { std::filesystem::remove(folder_ / name); }

  [[nodiscard]] load::Bundle bundle() const { return load::Bundle::open(folder_.path()); }

  [[nodiscard]] std::shared_ptr<llm::MediaEncoder> encoder(
      const load::VisionHost& host = {.width = kWidth}, Tower tower = {}) const {
    tower.backend = make_cpu_backend({.threads = 1});
    return load::open_bundle_vision(bundle(), host, std::move(tower));
  }

 private:
  test::TempDir folder_;
};

TEST_F(QwenEncoderTest, OpensNoFileUntilItEncodes) {
  link_tower();
  const auto vision = encoder();
  const auto frugal = encoder({.width = kWidth, .budget = 4096});
  unlink("visual.mnn");
  EXPECT_EQ(vision->scaling({4032, 3024}).size, (image::Size{1024, 768}));
  EXPECT_EQ(frugal->layout(image::make_image(1, 1)).ids.size(), 4U);
  EXPECT_TRUE(
      test::fails_with([&] { (void)vision->encode(plain_picture(0), {}); }, {"visual.mnn"}));
}

TEST_F(QwenEncoderTest, PositionsFollowTransformers) {
  link_tower();
  const auto vision = encoder({.width = kWidth, .budget = 6 * 32 * 32});
  const llm::MediaLayout layout = vision->layout(image::make_image(64, 96));
  EXPECT_EQ(layout.ids, std::vector<llm::TokenId>(6, bundle().integer("image_pad").value_or(-1)));
  EXPECT_EQ(layout.positions,
            (std::vector<llm::Position>{
                {0, 0, 0}, {0, 0, 1}, {0, 1, 0}, {0, 1, 1}, {0, 2, 0}, {0, 2, 1}}));
  EXPECT_EQ(layout.advance, 3);
}

TEST_F(QwenEncoderTest, RefusesAnotherKindOfTowerByName) {
  link("llm.mnn", "visual.mnn");
  EXPECT_TRUE(
      test::fails_with([&] { (void)encoder(); }, {"visual.mnn", "qwen3_5", "logits_index"}));
}

TEST_F(QwenEncoderTest, RefusesATowerOfAnotherWidth) {
  link_tower();
  EXPECT_TRUE(
      test::fails_with([&] { (void)encoder({.width = 96}); }, {"visual.mnn", "rows of 64", "96"}));
}

TEST_F(QwenEncoderTest, NeedsNoMaskBuffer) {
  link_tower();
  const Graph graph =
      load::import_qwen_tower(mnn::ModelFile(bundle().folder() / "visual.mnn"), 32, kWidth);
  EXPECT_EQ(graph.find_input("attention_mask"), -1);
  EXPECT_EQ(test::count_ops<op::Mask>(graph), 0);
}

TEST_F(QwenEncoderTest, TellsPicturesApartByContent) {
  link_tower();
  const auto vision = encoder();
  const auto dark = vision->encode(plain_picture(10), {});
  EXPECT_EQ(std::ssize(dark->embeddings), 64 * kWidth);
  EXPECT_NE(vision->encode(plain_picture(200), {})->embeddings, dark->embeddings);
  EXPECT_EQ(vision->encode(plain_picture(10), {}), dark);
}

TEST_F(QwenEncoderTest, LaysTransparencyOverWhite) {
  link_tower();
  const auto vision = encoder();
  EXPECT_EQ(vision->encode(image::make_image(64, 64, 4), {})->embeddings,
            vision->encode(plain_picture(255), {})->embeddings);
}

TEST_F(QwenEncoderTest, FeedsWindowsAndReturnsDeepstackLayers) {
  write_tower(windowed_tower());
  const auto vision = encoder();
  image::Image image = image::make_image(12 * 28, 8 * 28);  // Three by two windows of 16 tokens.
  const auto before = vision->encode(image, {});
  image.row(0)[3 * 4 * 28] = 255;  // In the second window.
  const auto after = vision->encode(image, {});
  ASSERT_EQ(std::ssize(after->embeddings), 96 * kWidth);
  EXPECT_EQ(after->deepstack.size(), 2 * after->embeddings.size());
  for (int64_t token = 0; token < 96; ++token) {
    const auto row = [&](const auto& result) {
      return std::span(result->embeddings).subspan(token * kWidth, kWidth);
    };
    EXPECT_EQ(std::ranges::equal(row(before), row(after)), token / 16 != 1) << token;
  }
}

TEST_F(QwenEncoderTest, WorksAfterBeingCancelled) {
  link_tower();
  const auto vision = encoder();
  CancelToken token;
  token.cancel();
  EXPECT_THROW((void)vision->encode(plain_picture(10), {.cancel = &token}), Error);
  EXPECT_EQ(vision->encode(plain_picture(10), {})->embeddings,
            encoder()->encode(plain_picture(10), {})->embeddings);
}

TEST_F(QwenEncoderTest, StaysTheSameOverAHundredPictures) {
  link_tower();
  const auto vision = encoder({.width = kWidth}, {.cache_bytes = 0});
  const auto first = vision->encode(plain_picture(0), {});
  [[maybe_unused]] int64_t settled = 0;
  for (int index = 1; index <= 100; ++index) {
    const auto result = vision->encode(plain_picture(index % 2), {});
    EXPECT_EQ(result->embeddings == first->embeddings, index % 2 == 0);
    if (index == 10) settled = peak_resident_memory();
  }
#ifndef __SANITIZE_ADDRESS__  // It holds on to freed memory.
  EXPECT_LT(peak_resident_memory() - settled, 2 << 20);
#endif
}

}  // namespace
}  // namespace minnow::vision
