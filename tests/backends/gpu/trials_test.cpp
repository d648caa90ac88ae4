// How a device chooses its variants. Time is made up here: each launch adds its kernel's price.

#include "backends/gpu/driver_support.h"
#include "harness.h"

namespace minnow::gpu {
namespace {

class LargeTrials : public OnDevice {
 protected:
  // What a phone would choose, if one kernel took this share of the time of any other.
  Variants choose(std::string_view kernel, double price, bool is_broken = false) {
    const auto phone = std::make_shared<SpyDriver>(driver_);
    phone->claims.kind = DeviceKind::kIntegrated;
    phone->claims.max_threads = 64;
    phone->claims.subgroup_size = phone->claims.matrix_side = 0;
    phone->claims.max_image_bytes = 0;
    phone->claims.borrows_memory = false;
    double now = 0;
    phone->on_batch = [&](const Batch& batch) {
      bool runs = true;
      for (const Command& command : batch.commands) {
        const auto* launch = std::get_if<Launch>(&command);
        if (launch == nullptr) continue;
        const bool is_chosen = launch->kernel.name == kernel;
        now += is_chosen ? price : 1;
        // The timed products are too large to emulate, and nothing reads their results.
        const bool is_timed = launch->inputs[1] && launch->inputs[1]->bytes() > 1 << 20;
        runs = runs && !is_timed && !(is_chosen && is_broken);
      }
      return runs;
    };
    (void)make_gpu_backend(phone, 1, [&] { return now; });
    phone->counts = {};
    (void)make_gpu_backend(phone, 1);
    EXPECT_EQ(phone->counts.submissions, 0);
    return variants_of(read_cached(phone->cache_dir(), "variants").value());
  }
};
MINNOW_ON_EACH_DEVICE(LargeTrials);

TEST_P(LargeTrials, AVariantIsKeptOnlyIfItIsFasterAndRight) {
  const bool has_dots = driver_->claims.has_dots;
  const char* kernel = has_dots ? "gemv_dots" : "narrow_halves";
  EXPECT_EQ(choose(kernel, -0.5), variants_of(has_dots ? "gemv-dots-64x8x2" : "gemm-halves"));
  EXPECT_EQ(choose(kernel, 1), Variants());
  EXPECT_EQ(choose(kernel, -0.5, true), Variants());
}

TEST_P(LargeTrials, GoOnAfterOneThatKilledTheProcessAndEndByMappingWeights) {
  const auto phone = std::make_shared<SpyDriver>(driver_);
  phone->claims.kind = DeviceKind::kIntegrated;
  write_cached(phone->cache_dir(), "variants", "");
  write_cached(phone->cache_dir(), "trials", std::to_string(2 * kGemvShapes.size() + 6));
  int readings = 0;
  // The passes between two readings of the clock are only timed, but the first two bring inputs.
  phone->on_batch = [&](const Batch& /*batch*/) { return readings % 2 == 0 || readings < 4; };
  (void)make_gpu_backend(phone, 1, [&] { return static_cast<double>(++readings); });
  EXPECT_EQ(read_cached(phone->cache_dir(), "variants"), "gemv-64x8x2 mapped-weights");
  EXPECT_GT(phone->counts.borrowed, 0);
  EXPECT_FALSE(std::filesystem::exists(phone->cache_dir() / "probe"));
}

TEST(RememberedVariants, AreIgnoredIfTheDeviceLacksThem) {
  const auto driver = std::make_shared<SpyDriver>();
  for (const char* words : {"gemm-matrices", "gemv-1024x128x1", "no-such-word"}) {
    EXPECT_TRUE(test::fails_with([&] { (void)trusting(driver, words); }, {"self-test"})) << words;
  }
}

}  // namespace
}  // namespace minnow::gpu
