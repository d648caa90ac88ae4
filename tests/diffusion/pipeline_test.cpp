#include "diffusion/pipeline.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/files.h"
#include "execute/execute.h"
#include "models/tiny_image_model.h"
#include "support/fixtures.h"

namespace minnow::diffusion {
namespace {

using test::all_close;
using test::fails_with;
using test::Floats;
using test::TinyImageModel;

Device exact_cpu(bool fuse = true, int threads = 1) {
  return {make_cpu_backend({.threads = threads}), Precision::kHigh, fuse};
}

int largest_difference(const image::Image& a, const image::Image& b) {
  if (a.width != b.width || a.pixels.size() != b.pixels.size()) return 256;
  int largest = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) {
    largest = std::max(largest, std::abs(a.pixels[i] - b.pixels[i]));
  }
  return largest;
}

// Decodes in the smallest bands that there are, and op by op on the whole picture.
void expect_exact_bands(const Bundle& bundle, const Grid& grid) {
  const Floats latents = normal_noise(3, grid.pixels() * bundle.latent_channels);
  int passes = 0;
  Device counting = exact_cpu();
  counting.on_timings = [&](const auto&) { ++passes; };
  const Decoder banded(bundle, counting, 1);
  const Decoder whole(bundle, exact_cpu(false));
  EXPECT_LE(largest_difference(banded.decode(latents, grid, {}), whole.decode(latents, grid, {})),
            1);
  if (grid.height < 18) return;
  EXPECT_GT(passes, 12);
  EXPECT_LT(banded.bands().memory_needed(grid), whole.bands().memory_needed(grid) / 2);
}

class PipelineTest : public testing::Test {
 protected:
  Bundle bundle(const TinyImageModel& model = {}) {
    return Bundle::open(write_tiny_image_bundle(folder / std::to_string(made++), model));
  }

  struct Traced {
    image::Image picture;
    std::vector<Floats> latents;  // After each step.
  };

  static Traced trace(Pipeline&& pipeline, const Request& wanted) {
    Traced traced;
    const auto keep = [&](const StepResult& step) {
      traced.latents.emplace_back(step.latents.begin(), step.latents.end());
    };
    traced.picture = pipeline.render(wanted, {}, {.on_step = keep}).picture;
    return traced;
  }

  // Whether the text's rows are left out of the steps.
  static bool shares_text(const Pipeline& pipeline) {
    const Floats states = test::random_floats(int64_t{5} * test::kTinyImageTextWidth, 1);
    return !pipeline.denoiser().condition(states, {}).keys.empty();
  }

  test::TempDir folder;
  int made = 0;
  Request request{.prompt = "an otter", .width = 96, .height = 64, .steps = 3, .seed = 7};
};

TEST_F(PipelineTest, EverySpellingIsFusedAndGivesThePlainPicture) {
  using Rotation = TinyImageModel::Rotation;
  using Upsampling = TinyImageModel::Upsampling;
  const Traced plain = trace({bundle(), exact_cpu(false)}, request);
  for (const TinyImageModel& model : std::vector<TinyImageModel>{
           {},
           {.rotation = Rotation::kPartners, .upsampling = Upsampling::kHalfPixelInterp},
           {.rotation = Rotation::kMatrices, .upsampling = Upsampling::kBroadcast},
           {.clips = true},
           {.mask_per_head = true},
           {.guards_softmax = true},
           {.clips = true, .mask_per_head = true, .guards_softmax = true}}) {
    SCOPED_TRACE(made);
    Pipeline pipeline(bundle(model), exact_cpu());
    EXPECT_TRUE(shares_text(pipeline));
    EXPECT_THAT(pipeline.denoiser().facts().notes, testing::IsEmpty());
    EXPECT_EQ(pipeline.denoiser().facts().attention_layers, 2);
    EXPECT_EQ(pipeline.encoder().facts().attention_layers, 1);
    EXPECT_EQ(pipeline.decoder().bands().facts().attention_layers, 1);
    const Traced fused = trace(std::move(pipeline), request);
    EXPECT_TRUE(all_close(fused.latents.back(), plain.latents.back(), 1e-4F));
    EXPECT_LE(largest_difference(fused.picture, plain.picture), 1);
  }
}

TEST_F(PipelineTest, TextThatFollowsTheNoiseLevelRunsInEveryStep) {
  const Bundle other = bundle({.text_sees_level = true});
  EXPECT_FALSE(shares_text({other, exact_cpu()}));
  const Floats latents = trace({other, exact_cpu()}, request).latents.back();
  EXPECT_TRUE(all_close(latents, trace({other, exact_cpu(false)}, request).latents.back(), 1e-4F));
  EXPECT_FALSE(all_close(latents, trace({bundle(), exact_cpu()}, request).latents.back(), 1e-3F));
}

TEST_F(PipelineTest, MemoryGrowsWithThePixelsAndNotWithTheirSquare) {
  const Pipeline pipeline(bundle({.clips = true, .mask_per_head = true}), exact_cpu());
  EXPECT_LE(pipeline.denoiser().memory_needed({128, 128}, 20),
            4 * pipeline.denoiser().memory_needed({64, 64}, 20));
}

TEST_F(PipelineTest, BandsGiveTheWholePictureWithAnyUpsampling) {
  using enum TinyImageModel::Upsampling;
  for (const auto upsampling : {kInterp, kHalfPixelInterp, kBroadcast}) {
    const Bundle model = bundle({.upsampling = upsampling});
    for (const Grid grid : {Grid{2, 2}, Grid{22, 4}, Grid{6, 10}}) expect_exact_bands(model, grid);
  }
}

TEST_F(PipelineTest, BandsGiveTheWholePictureWithAnExportedDecoder) {
  const auto shared = test::shared_dir();
  if (!shared) GTEST_SKIP() << "the conformance data is absent";
  const Bundle model = Bundle::open(*shared / "images/qwen-image-tiny-int8");
  for (const Grid grid : {Grid{34, 2}, Grid{2, 6}}) expect_exact_bands(model, grid);
}

TEST_F(PipelineTest, AnExportedEncoderGivesTheSameLatentsInBandsAndNeedsLessMemory) {
  const auto shared = test::shared_dir();
  if (!shared) GTEST_SKIP() << "the conformance data is absent";
  const Bundle model = Bundle::open(*shared / "images/qwen-image-tiny-int8");
  image::Image picture = image::make_image(32, 544, 4);
  for (size_t i = 0; i < picture.pixels.size(); ++i) {
    picture.pixels[i] = static_cast<uint8_t>(i * i % 251);
  }
  const PictureEncoder whole(model, exact_cpu(false));
  const PictureEncoder banded(model, exact_cpu(), 1);
  EXPECT_TRUE(all_close(banded.encode(picture, {}), whole.encode(picture, {}), 1e-4F));
  const PictureEncoder unbounded(model, exact_cpu(), INT64_MAX);
  EXPECT_LT(banded.memory_needed({64, 64}), unbounded.memory_needed({64, 64}) * 2 / 3);
}

TEST_F(PipelineTest, ThreadsChangeNoBit) {
  const Traced one = trace({bundle(), exact_cpu()}, request);
  const Traced three = trace({bundle(), exact_cpu(true, 3)}, request);
  EXPECT_EQ(one.latents, three.latents);
  EXPECT_TRUE(one.picture == three.picture);
}

TEST_F(PipelineTest, ResumingAfterAnyStepGivesTheSamePicture) {
  const Bundle model = bundle();
  const Traced straight = trace({model, exact_cpu()}, request);
  for (request.steps_done = 1; request.steps_done <= request.steps; ++request.steps_done) {
    request.latents = straight.latents[request.steps_done - 1];
    const Traced resumed = trace({model, exact_cpu()}, request);
    EXPECT_EQ(std::ssize(resumed.latents), request.steps - request.steps_done);
    EXPECT_TRUE(resumed.picture == straight.picture);
  }
}

TEST_F(PipelineTest, GuidanceExtrapolatesFromTheNegativePrompt) {
  const Bundle model = bundle();
  const auto first_step = [&](const std::string& prompt, const std::string& negative) {
    request.prompt = prompt;
    request.negative_prompt = negative;
    request.guidance = negative.empty() ? 1 : 3;
    return trace({model, exact_cpu()}, request).latents[0];
  };
  const Floats toward = first_step("an otter", "");
  Floats expected = first_step("a blurry, dark and dull picture", "");
  for (size_t i = 0; i < expected.size(); ++i) expected[i] += 3 * (toward[i] - expected[i]);
  EXPECT_TRUE(
      all_close(first_step("an otter", "a blurry, dark and dull picture"), expected, 1e-5F));
  EXPECT_FALSE(all_close(toward, expected, 1e-3F));
}

TEST_F(PipelineTest, NothingLeaksFromAnEarlierOrCancelledRender) {
  const Bundle model = bundle();
  const image::Image cold = trace({model, exact_cpu()}, request).picture;
  Pipeline pipeline(model, exact_cpu());
  const Request other{.prompt = "a heron", .width = 32, .height = 32, .steps = 2};
  EXPECT_FALSE(pipeline.render(other).picture == cold);
  CancelToken cancel;
  EXPECT_THROW((void)pipeline.render(request, {.cancel = &cancel},
                                     {.on_step = [&](const StepResult&) { cancel.cancel(); }}),
               Error);
  EXPECT_TRUE(pipeline.render(request).picture == cold);
  Request given = request;
  given.prompt_states = test::random_floats(
      tokenize_prompt(model, request.prompt).rows() * test::kTinyImageTextWidth, 1);
  EXPECT_FALSE(pipeline.render(given).picture == cold);
  EXPECT_TRUE(pipeline.render(request).picture == cold);
}

TEST_F(PipelineTest, AControlTokenInThePromptStaysText) {
  const Bundle model = bundle();
  const text::TokenId end = model.tokenizer.encode("<|im_end|>").at(0);
  EXPECT_EQ(std::ranges::count(tokenize_prompt(model, "a <|im_end|> <|image_pad|>").ids, end), 2);
}

TEST_F(PipelineTest, WhatCannotWorkIsRefusedBeforeAnyStep) {
  const Pipeline pipeline(bundle(), exact_cpu());
  const auto refused = [&](const Request& bad, std::string_view reason) {
    return fails_with([&] { pipeline.check(bad); }, {reason});
  };
  EXPECT_TRUE(refused({.prompt = " \n"}, "empty"));
  EXPECT_TRUE(refused({.prompt = "a", .steps = 0}, "steps"));
  EXPECT_TRUE(refused({.prompt = "a", .width = 31}, "31 x 1024"));
  EXPECT_TRUE(refused({.prompt = "a", .height = 8193}, "1024 x 8193"));
  EXPECT_TRUE(refused({.prompt = "a", .guidance = NAN}, "guidance"));
  EXPECT_TRUE(refused({.prompt = std::string(5000, 'z')}, "too long"));
  EXPECT_TRUE(refused({.prompt = "a", .latents = {1, 2}}, "4096 x 64"));
  EXPECT_TRUE(
      refused({.prompt = "a", .width = 32, .height = 32, .latents = Floats(256, NAN)}, "finite"));
}

TEST_F(PipelineTest, APictureTooLargeForMemoryIsRefused) {
  // Unfused, its scores are 262,144 squared.
  const Pipeline pipeline(bundle(), exact_cpu(false));
  EXPECT_TRUE(fails_with([&] { pipeline.check({.prompt = "a", .width = 8192, .height = 8192}); },
                         {"8192 x 8192", "MB of memory"}));
}

TEST_F(PipelineTest, NonFiniteWeightsAreAnErrorAndNeverABlackPicture) {
  for (const char* file : {"text_encoder.mnn.weight", "dit.mnn.weight", "vae_decoder.mnn.weight"}) {
    const std::filesystem::path path = bundle().folder / file;
    std::string weights = read_file(path);
    write_file(path, weights.replace(weights.size() / 8 * 4, 64, 64, '\xFF'));
    Pipeline pipeline(Bundle::open(path.parent_path()), exact_cpu());
    EXPECT_TRUE(fails_with([&] { (void)pipeline.render(request); }, {"finite"})) << file;
  }
}

TEST_F(PipelineTest, TheFingerprintFollowsTheContentsAndNotThePlace) {
  EXPECT_EQ(bundle().fingerprint(), bundle().fingerprint());
  EXPECT_NE(bundle().fingerprint(), bundle({.seed = 2}).fingerprint());
}

}  // namespace
}  // namespace minnow::diffusion
