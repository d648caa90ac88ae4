#include <algorithm>

#include "base/environment.h"
#include "base/json.h"
#include "support/fixtures.h"
#include "tune/tuner.h"

namespace minnow::tune {
namespace {

/// A device with a clock of its own. Prefill gains from up to 8 threads, and decoding is fastest
/// with 4; a chunk of 256 is the best.
class SimulatedRig final : public Rig {
 public:
  double pace = 1;
  double row_cost = 0.1;
  double gpu_gain = 0.5;
  double chunk_gain = 1.1;
  int64_t longest = 0;

  [[nodiscard]] Speed measure(const Trial& trial) override {
    const double device = pace * (trial.backend == "cpu" ? 1 : gpu_gain);
    const double rows = trial.verify_rows;
    const Speed speed{.prefill = device * 100 * std::min(trial.threads, 8) *
                                 (trial.chunk == 256 ? chunk_gain : 1),
                      .decode = device * (trial.threads == 4 ? 50 : 40),
                      .verify_cost = rows > 8 ? rows : 1 + row_cost * (rows - 1)};
    seconds_ += 0.2 + static_cast<double>(trial.prompt_tokens) / speed.prefill +
                static_cast<double>(trial.decode_tokens) / speed.decode +
                (rows > 0 ? 8 * (1 + speed.verify_cost) / speed.decode : 0);
    longest = std::max(longest, trial.prompt_tokens + trial.decode_tokens);
    return speed;
  }
  [[nodiscard]] double seconds() const override { return seconds_; }

  Choices tuned(int64_t context = 4096) {
    Profile profile;
    search(*this, {{"cpu", "vulkan"}, thread_counts(8, 16), {512, 256, 128, 1024}, context}, 50,
           profile);
    return profile.choices;
  }

 private:
  double seconds_ = 0;
};

TEST(Tuner, FindsEachBestSetting) {
  SimulatedRig rig;
  EXPECT_EQ(rig.tuned(), (Choices{"cpu", 8, 4, 256, "auto", 7}));
  EXPECT_LT(rig.seconds(), 50);
}

TEST(Tuner, TakesAFasterBackEndAndThenLeavesThreadsAlone) {
  SimulatedRig rig;
  rig.gpu_gain = 3;
  EXPECT_EQ(rig.tuned(), (Choices{"vulkan", {}, {}, 256, "auto", 7}));
}

TEST(Tuner, KeepsADefaultThatIsNotClearlyBeaten) {
  SimulatedRig rig;
  rig.chunk_gain = 1.02;
  EXPECT_EQ(rig.tuned().chunk, 512);
}

TEST(Tuner, TurnsDraftingOffWhereItCannotPay) {
  SimulatedRig rig;
  rig.row_cost = 1;
  EXPECT_EQ(rig.tuned().draft, "off");
}

TEST(Tuner, KeepsToItsTimeOnASlowDevice) {
  for (const double pace : {0.3, 0.1, 0.03, 0.01}) {
    SimulatedRig rig;
    rig.pace = pace;
    EXPECT_EQ(rig.tuned().backend, "cpu");
    EXPECT_LT(rig.seconds(), 55) << pace;
  }
}

TEST(Tuner, KeepsWithinASmallContext) {
  SimulatedRig rig;
  EXPECT_FALSE(rig.tuned(20).chunk);
  EXPECT_LE(rig.longest, 20);
}

TEST(Tuner, ListsThreadCountsThatTheMachineHas) {
  EXPECT_EQ(thread_counts(1, 1), std::vector{1});
  EXPECT_EQ(thread_counts(8, 16), (std::vector{8, 4, 16, 6, 7, 2}));
  EXPECT_EQ(thread_counts(2, 64), (std::vector{2, 1}));
}

Json sample_profile() {
  const std::filesystem::path root = environment("MINNOW_SOURCE_DIR").value_or(".");
  return read_json_file(root / "tests/tune/profile-v1.json");
}

TEST(Profile, TheFirstFormatIsStillReadAndWritten) {
  Profile profile = parse_profile(sample_profile());
  EXPECT_EQ(profile.choices, (Choices{"cpu", 8, 4, 256, "auto", 7}));
  profile.measurements = {{"threads", "8", 100.5, "tokens/s", true}};
  EXPECT_EQ(to_json(profile), sample_profile());
}

TEST(Profile, EachFlawIsNamed) {
  for (const auto& [patch, reason] : std::vector<std::pair<const char*, const char*>>{
           {"[]", "not a profile"},
           {R"({"version": 2})", "version is 2"},
           {R"({"device": 3})", "device"},
           {R"({"settings": null})", "no settings"},
           {R"({"settings": {"threads": 0}})", "threads"},
           {R"({"settings": {"decode_threads": 18446744073709551615}})", "decode_threads"},
           {R"({"settings": {"chunk": "big"}})", "chunk"},
           {R"({"settings": {"draft": "owner/name"}})", "draft"},
           {R"({"settings": {"draft_depth": 1.5}})", "draft_depth"}}) {
    Json stored = sample_profile();
    stored.merge_patch(parse_json(patch, "patch"));
    EXPECT_TRUE(test::fails_with([&] { (void)parse_profile(stored); }, {reason})) << patch;
  }
}

}  // namespace
}  // namespace minnow::tune
