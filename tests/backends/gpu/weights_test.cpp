// Where weights come from, and how long they stay on the device.

#include "base/files.h"
#include "base/mapped_file.h"
#include "harness.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kSide = 256;
constexpr int64_t kLayerBytes = kSide * kSide / 2;

// Layers one after another, whose weights differ with the seed.
Case layers(int count, uint32_t seed) {
  Case c;
  ValueId x = c.random({1, kSide});
  for (int i = 0; i < count; ++i) {
    x = c.linear(x, quantised(kSide, kSide, {.block = kSide, .zero = 8}, seed + i));
  }
  c.check(x);
  return c;
}

class StreamedWeights : public testing::Test {
 protected:
  // The layers that a pass of a newly loaded program uploads.
  int64_t uploaded_by(int count, uint32_t seed) {
    Case c = layers(count, seed);
    Loaded loaded(*backend_, c.finish(), {.stream_weights = true});
    driver_->counts = {};
    loaded.run(0, c.inputs);
    return driver_->counts.sent / kLayerBytes;
  }

  void SetUp() override {
    // A quarter stays free, which leaves room for eight layers.
    driver_->claims.memory_bytes = Buffer::all_bytes() + 12 * kLayerBytes;
    backend_ = trusting(driver_);
  }

  std::shared_ptr<SpyDriver> driver_ = std::make_shared<SpyDriver>();
  std::shared_ptr<Backend> backend_;
};

TEST_F(StreamedWeights, StayIfTheyFitAndGiveWayToTheNextNetworks) {
  EXPECT_EQ(uploaded_by(6, 100), 6);
  EXPECT_EQ(uploaded_by(6, 100), 0);
  EXPECT_EQ(uploaded_by(7, 200), 7);
  EXPECT_EQ(uploaded_by(7, 200), 0);
}

TEST_F(StreamedWeights, ThatDoNotAllFitStayInPart) {
  EXPECT_EQ(uploaded_by(10, 100), 10);
  EXPECT_EQ(uploaded_by(10, 100), 2);
}

TEST_F(StreamedWeights, GiveWayToTensors) {
  EXPECT_EQ(uploaded_by(8, 100), 8);
  Case c;
  c.check(c.unary(UnaryFn::kAbs, c.random({kLayerBytes})));
  Loaded loaded(*backend_, c.finish());
  loaded.run(0, c.inputs);
  EXPECT_LE(Buffer::all_bytes(), driver_->claims.memory_bytes);
}

TEST(Experts, StayOnTheHostUnlessTheModelFits) {
  const auto driver = std::make_shared<SpyDriver>();
  const Projection layer = quantised(kSide, kSide, {.block = kSide});
  Case c;
  const op::Experts mixture{{{{layer, layer}, layer}}, gated_activation(UnaryFn::kSilu)};
  c.check(c.experts(c.random({1, kSide}), c.random({1, 1}), c.given(test::Integers{0}, {1, 1}),
                    mixture));
  const Graph graph = c.finish();
  Loaded(*trusting(driver), graph).run(0, c.inputs);
  EXPECT_EQ(driver->counts.kernels["gemv"], 2);
  driver->claims.memory_bytes = 4 * kLayerBytes;
  driver->counts = {};
  EXPECT_TRUE(
      agree(Loaded(*trusting(driver), graph).run(0, c.inputs), test::execute(graph, {}, c.inputs)));
  EXPECT_EQ(driver->counts.launches, 0);
}

class StoredWeights : public OnDevice {};
MINNOW_ON_EACH_DEVICE(StoredWeights);

TEST_P(StoredWeights, AreRightAfterAFailedUpload) {
  Case c = layers(2, 1);
  const Graph graph = c.finish();
  Loaded loaded(*backend_, graph, {.stream_weights = true});
  driver_->submissions_left = 1;
  EXPECT_TRUE(test::fails_with([&] { loaded.run(0, c.inputs); }, {"was lost"}));
  driver_->submissions_left = INT64_MAX;
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_TRUE(agree(loaded.run(0, c.inputs), test::execute(graph, {}, c.inputs)));
  }
}

TEST_P(StoredWeights, ArePackedOnceAndMappedWhereMemoryIsShared) {
  const test::TempDir folder;
  Matrix matrix = *quantised(kSide, kSide, {.block = 32, .zero = 8}).weight;
  write_file(folder / "levels", {reinterpret_cast<const char*>(matrix.data.data()), kLayerBytes});
  matrix.data = Bytes(MappedFile::open(folder / "levels"));
  Case c;
  c.check(c.linear(c.random({1, kSide}), {std::make_shared<Matrix>(matrix)}));
  const Graph graph = c.finish();
  const auto packs = [&](std::string_view variants) {
    bool packed = false;
    LoadOptions options{.cache_dir = folder / "packed"};
    options.monitor.on_progress = [&](const Progress& now) {
      packed |= now.task == "Packing weights";
    };
    driver_->counts = {};
    Loaded loaded(*trusting(driver_, variants), graph, options);
    EXPECT_TRUE(agree(loaded.run(0, c.inputs), test::execute(graph, {}, c.inputs)));
    return packed;
  };
  EXPECT_TRUE(packs(""));
  EXPECT_FALSE(packs(""));
  for (const auto& entry : std::filesystem::directory_iterator(folder / "packed")) {
    if (entry.path().extension() != ".packed") continue;
    std::string contents = read_file(entry);
    contents[100] ^= 1;
    write_file(entry, contents);
  }
  EXPECT_TRUE(packs(""));
  if (!driver_->claims.borrows_memory) return;
  EXPECT_FALSE(
      packs(driver_->claims.max_image_bytes > 0 ? "mapped-weights gemv-images" : "mapped-weights"));
  EXPECT_GT(driver_->counts.borrowed, kLayerBytes);
  EXPECT_LT(driver_->counts.sent, kLayerBytes);
}

}  // namespace
}  // namespace minnow::gpu
