// The parts of the pipeline that need no model.

#include <gmock/gmock.h>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "diffusion/noise.h"
#include "diffusion/preview.h"
#include "diffusion/resume_file.h"
#include "diffusion/schedule.h"
#include "execute/execute.h"
#include "support/fixtures.h"

namespace minnow::diffusion {
namespace {

using test::all_close;
using test::fails_with;
using test::Floats;

TEST(Noise, SeedZeroStartsAsInNumPy) {
  EXPECT_EQ(normal_noise(0, 4), (Floats{1.117622F, -1.3871249F, -0.4265716F, -0.80358726F}));
}

TEST(Seed, CountsPastAnyWordSize) {
  EXPECT_EQ(Seed(UINT32_MAX).next().to_string(), "4294967296");
  EXPECT_EQ(Seed(UINT64_MAX).next().to_string(), "18446744073709551616");
  EXPECT_EQ(Seed::parse("000").to_string(), "0");
  EXPECT_EQ(Seed::parse(std::string(60, '9')).next().to_string(), "1" + std::string(60, '0'));
  for (const char* bad : {"", "-1", "1.5", "1e3", " 7"}) {
    EXPECT_TRUE(fails_with([&] { (void)Seed::parse(bad); }, {"whole number"}));
  }
}

// The figures are those of diffusers' scheduler with this model's settings.
TEST(Schedule, ShortSchedulesMatchTheReference) {
  EXPECT_TRUE(all_close(noise_levels(4, 256), Floats{1, 0.744611F, 0.426673F, 0.02F, 0}, 1e-6F));
  EXPECT_TRUE(all_close(
      noise_levels(8, 1024),
      Floats{1, 0.906134F, 0.801359F, 0.683654F, 0.550470F, 0.398538F, 0.223599F, 0.02F, 0},
      1e-6F));
  EXPECT_EQ(noise_levels(1, 4096), (Floats{1, 0}));
}

TEST(Schedule, LargerPicturesStayNoisyForLonger) {
  const auto ends = [](int64_t pixels) {
    Floats levels = noise_levels(40, pixels);
    levels.erase(levels.begin() + 3, levels.end() - 4);
    return levels;
  };
  EXPECT_TRUE(all_close(ends(1024), Floats{1, 0.984919F, 0.969517F, 0.101753F, 0.061581F, 0.02F, 0},
                        1e-6F));
  EXPECT_TRUE(all_close(ends(4096), Floats{1, 0.986964F, 0.973593F, 0.113533F, 0.067881F, 0.02F, 0},
                        1e-6F));
  EXPECT_TRUE(all_close(ends(16384),
                        Floats{1, 0.992646F, 0.985013F, 0.175179F, 0.102230F, 0.02F, 0}, 1e-6F));
}

// What a decoder that really is affine makes of four channels, at `scale` pixels to a latent.
image::Image affine_picture(const Floats& latents, const Grid& grid, int scale) {
  image::Image picture = image::make_image(grid.width * scale, grid.height * scale);
  for (int y = 0; y < picture.height; ++y) {
    for (int i = 0; i < picture.width * 3; ++i) {
      const float* pixel = &latents[(y / scale * grid.width + i / 3 / scale) * 4];
      picture.row(y)[i] = static_cast<uint8_t>(120 + 70 * pixel[i % 3] - 30 * pixel[3]);
    }
  }
  return picture;
}

TEST(Previewer, RecoversAnAffineDecoder) {
  const Floats sample = test::random_floats(int64_t{6} * 9 * 4, 1);
  const Previewer previewer(sample, affine_picture(sample, {6, 9}, kLatentScale));
  const Floats unseen = test::random_floats(int64_t{5} * 3 * 4, 2);
  const image::Image drawn = previewer.draw(unseen, {5, 3});
  const image::Image expected = affine_picture(unseen, {5, 3}, 1);
  ASSERT_EQ(drawn.pixels.size(), expected.pixels.size());
  for (size_t i = 0; i < drawn.pixels.size(); ++i)
    EXPECT_NEAR(drawn.pixels[i], expected.pixels[i], 1);
}

TEST(Previewer, ASampleOfOneColourGivesThatColour) {
  const Floats flat(16, 0);
  const Previewer previewer(flat, affine_picture(flat, {2, 2}, kLatentScale));
  EXPECT_THAT(previewer.draw(test::random_floats(16, 1), {2, 2}).pixels, testing::Each(120));
}

std::filesystem::path first_version_sample() {
  const auto root = environment("MINNOW_SOURCE_DIR");
  return std::filesystem::path(root.value_or(".")) / "tests/diffusion/samples/version-1.resume";
}

TEST(ResumeFile, TheFirstVersionIsReadAndWrittenUnchanged) {
  const ResumePoint point = ResumePoint::load(first_version_sample());
  EXPECT_EQ(point.settings.at("prompt"), "an otter 🦦");
  EXPECT_EQ(point.settings.at("seed"), "7");
  EXPECT_EQ(point.pictures_done, 0);
  EXPECT_EQ(point.steps_done, 3);
  EXPECT_EQ(point.latents.size(), 2 * 2 * 64);
  const test::TempDir folder;
  point.save(folder / "copy");
  EXPECT_EQ(read_file(folder / "copy"), read_file(first_version_sample()));
}

TEST(ResumeFile, DamageAnywhereIsRefused) {
  const std::string whole = read_file(first_version_sample());
  const test::TempDir folder;
  const auto refused = [&](const std::string& bytes, std::string_view reason) {
    write_file(folder / "x.resume", bytes);
    return fails_with([&] { (void)ResumePoint::load(folder / "x.resume"); }, {"x.resume", reason});
  };
  for (size_t at = 17; at < whole.size(); at += 97) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    EXPECT_TRUE(refused(flipped, "damaged"));
    EXPECT_TRUE(refused(whole.substr(0, at), "damaged"));
  }
  for (const char* count : {"-1", "1e300", "4294967297"}) {
    const std::string body = fmt::format(
        "minnow-resume 1\n{{\"settings\": {{}}, \"pictures_done\": 0, \"steps_done\": {}}}\n",
        count);
    const uint64_t checksum = hash_text(body);
    EXPECT_TRUE(
        refused(body + std::string(reinterpret_cast<const char*>(&checksum), 8), "damaged"));
  }
  EXPECT_TRUE(refused("", "not a render's resume file"));
  EXPECT_TRUE(refused("minnow-resume 2\n{}", "later version"));
}

TEST(ResumeFile, SettingsMustMatchBothWays) {
  const ResumePoint point{{{"seed", "1"}}};
  point.require_settings({{"seed", "1"}});
  EXPECT_TRUE(
      fails_with([&] { point.require_settings({{"seed", "2"}}); }, {"seed", "\"1\"", "\"2\""}));
  EXPECT_TRUE(fails_with([&] { point.require_settings({}); }, {"seed", "not set"}));
  EXPECT_TRUE(
      fails_with([&] { point.require_settings({{"seed", "1"}, {"count", "2"}}); }, {"count"}));
}

}  // namespace
}  // namespace minnow::diffusion
