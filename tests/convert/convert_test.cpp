#include "convert/convert.h"
#include "convert/tensor_cache.h"

#include <gmock/gmock.h>

#include <fstream>
#include <set>
#include <thread>
#include <utility>

#include "base/files.h"
#include "convert/output_folder.h"
#include "formats/mnn/model_file.h"
#include "llm/decoder.h"
#include "load/checkpoint/checkpoint.h"
#include "load/mnn_bundle/decoder_import.h"
#include "models/tiny_model.h"
#include "support/fixtures.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;
using test::fails_with;
using testing::ElementsAre;

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

// Overwrites a matrix in a bundle's weight file: its scales if asked, or else its weights.
void zero_matrix(const fs::path& folder, const std::string& name, bool scales) {
  const load::Bundle bundle = load::Bundle::open(folder);
  const mnn::ModelFile file(bundle.graph_file(), bundle.weight_file());
  for (const auto& matrix : llm::matrices_of(load::import_decoder(bundle, file))) {
    if (matrix->name.find(name) == std::string::npos) continue;
    const Bytes& bytes =
        scales && matrix->is_quantised() ? matrix->quantisation.scales : matrix->data;
    std::fstream weights(bundle.weight_file(), std::ios::in | std::ios::out | std::ios::binary);
    weights.seekp(bytes.file_offset()) << std::string(bytes.size(), '\0');
  }
}

class Convert : public testing::Test {
 protected:
  Convert() { test::write_tiny_checkpoint(source); }

  Report run() { return convert_checkpoint(source, out, options); }

  // Also checks that nothing at all was left behind.
  testing::AssertionResult refused(std::initializer_list<std::string_view> parts) {
    testing::AssertionResult result = fails_with([&] { run(); }, parts);
    EXPECT_THAT(names_in(folder.path()), ElementsAre("source"));
    return result;
  }

  test::TempDir folder;
  fs::path source = folder / "source";
  fs::path out = folder / "模型 é";
  Options options{.fast = true, .threads = 1};
};

TEST_F(Convert, WritesABundleAndReportsIt) {
  test::write_tiny_checkpoint(source,
                              {.family = "qwen3_5", .tied = false, .tower = true, .head = true});
  std::vector<std::string> finished;
  options = {.head = Head::kInclude, .threads = 1};
  options.monitor.on_progress = [&](const Progress& progress) {
    if (progress.done == progress.total) finished.emplace_back(progress.task);
  };
  options.monitor.on_warning = [](std::string_view warning) { ADD_FAILURE() << warning; };
  const Report report = run();
  EXPECT_THAT(
      names_in(out),
      ElementsAre("config.json", "conversion.json", "embeddings_bf16.bin", "llm.mnn",
                  "llm.mnn.weight", "llm_config.json", "mtp-v32k.mnn", "mtp-v32k.mnn.vocab",
                  "mtp-v32k.mnn.weight", "tokenizer.mtok", "visual.mnn", "visual.mnn.weight"));
  EXPECT_THAT(finished, ElementsAre("Converting", "Checking"));
  EXPECT_EQ(report.family, "qwen3_5");
  EXPECT_EQ(report.matrices, (8 + 7 + 1) + (1 + 2 * 4 + 2) + (1 + 7 + 1));
  EXPECT_GT(report.calibration_tokens, 2000);
  EXPECT_TRUE(load::is_checkpoint(source) && load::is_checkpoint(source / "config.json"));
  EXPECT_FALSE(load::is_checkpoint(out) || load::is_checkpoint(folder / "nowhere"));
}

TEST_F(Convert, NamesAMatrixThatCameOutWrong) {
  const std::string name = "model.layers.1.mlp.up_proj.weight";
  for (const int bits : {2, 4, 8, 16}) {
    for (const bool scales : {false, true}) {
      options.bits = bits;
      options.monitor.on_progress = [&, due = true](const Progress& progress) mutable {
        if (progress.task != "Checking" || !std::exchange(due, false)) return;
        for (const auto& entry : fs::directory_iterator(folder.path())) {
          if (fs::exists(entry.path() / "llm.mnn")) zero_matrix(entry.path(), name, scales);
        }
      };
      EXPECT_TRUE(refused({name, "does not match its source"})) << bits;
    }
  }
}

TEST_F(Convert, PassesItsOwnCheckAtEveryWidthWhenCalibrated) {
  write_file(folder / "text.txt", "A short text makes for poor statistics, but valid ones.");
  for (const int bits : {2, 3, 5, 8}) {
    options = {.bits = bits, .half_scales = true, .calibration = folder / "text.txt", .threads = 1};
    EXPECT_GT(run().calibration_tokens, 20);
  }
}

TEST_F(Convert, RefusesWhatItCannotHonourByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model_type": "mamba", "architectures": ["MambaForCausalLM"]})", "MambaForCausalLM"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})", "SequenceClassification"},
      {R"({"quantization_config": {"quant_method": "awq"}})", "unquantised checkpoint"},
      {R"({"rope_scaling": {"rope_type": "longrope"}})", "longrope"},
      {R"({"hidden_act": "gelu"})", "gelu"},
      {R"({"use_sliding_window": true})", "use_sliding_window"},
      {R"({"layer_types": ["full_attention", "sliding_attention"]})", "sliding_attention"},
      {R"({"hidden_size": "64"})", "'hidden_size' must be a whole number"},
      {R"({"num_attention_heads": 0})", "num_attention_heads"},
      {R"({"vocab_size": null})", "'vocab_size' is missing"},
      {R"({"vocab_size": 200})", "tokenizer.json"},
      {R"({"eos_token_id": [5, 999]})", "999"},
      {R"({"num_hidden_layers": 1})", "model.layers.1.input_layernorm.weight"},
      {R"({"num_hidden_layers": 16000000})", "'model.layers.2.input_layernorm.weight' is missing"},
      {R"({"tie_word_embeddings": false})", "'lm_head.weight' is missing"},
      {R"({"intermediate_size": 96})", "'model.layers.0.mlp.gate_proj.weight' is [128, 64]"}};
  for (const auto& [patch, reason] : cases) {
    test::write_tiny_checkpoint(source, {.config_patch = patch});
    EXPECT_TRUE(refused({reason})) << patch;
  }
}

TEST_F(Convert, RefusesDamagedOrMissingFiles) {
  const fs::path weights = source / "model.safetensors";
  std::string bytes = read_file(weights);
  write_file(weights, bytes.substr(0, bytes.size() - 1));
  EXPECT_TRUE(refused({"model.safetensors", "download the file again"}));
  write_file(weights, bytes.replace(bytes.size() - 1000, 4, "\xFF\xFF\xFF\xFF"));
  EXPECT_TRUE(refused({"model.layers.1.mlp.down_proj.weight", "not finite"}));
  fs::remove(source / "tokenizer.json");
  EXPECT_TRUE(refused({"tokenizer.json", "missing"}));
}

TEST_F(Convert, RefusesBadOptions) {
  const std::vector<std::pair<Options, std::string>> cases{
      {{.bits = 9}, "--bits"},
      {{.block = 20}, "--block"},
      {{.fast = true, .calibration = "text"}, "--calibration"},
      {{.calibration = folder / "absent.txt"}, "absent.txt"},
      {{.head_vocabulary = "ids.json"}, "--mtp-vocab"},
      {{.head = Head::kOnly}, "no MTP head"}};
  for (const auto& [bad, reason] : cases) {
    options = bad;
    EXPECT_TRUE(refused({reason}));
  }
}

TEST_F(Convert, LeavesNothingWhenInterrupted) {
  CancelToken cancel;
  options.monitor.cancel = &cancel;
  options.monitor.on_progress = [&](const Progress&) { cancel.cancel(); };
  EXPECT_TRUE(refused({"interrupted"}));
}

TEST_F(Convert, ReplacesABundleOnlyOnSuccessAndKeepsOtherFiles) {
  run();
  write_file(out / "notes.txt", "mine");
  const std::set<std::string> names = names_in(out);
  const std::string before = read_file(out / "llm.mnn.weight");
  options.bits = 8;
  options.monitor.on_progress = [](const Progress& progress) {
    if (progress.done == progress.total) throw Error(ErrorCode::kIo, "disk full");
  };
  EXPECT_TRUE(fails_with([&] { run(); }, {"disk full"}));
  EXPECT_EQ(read_file(out / "llm.mnn.weight"), before);
  options.monitor = {};
  out /= "";
  run();
  EXPECT_GT(fs::file_size(out / "llm.mnn.weight"), before.size());
  EXPECT_EQ(names_in(out), names);
  EXPECT_EQ(read_file(out / "notes.txt"), "mine");
  EXPECT_TRUE(fails_with([&] { convert_checkpoint(out, folder / "again"); }, {"a bundle already"}));
}

TEST_F(Convert, WillNotWriteOverWhatIsNotABundle) {
  out = source;
  EXPECT_TRUE(refused({"not a bundle's"}));
  out = source / "config.json";
  EXPECT_TRUE(refused({"must be a folder"}));
}

TEST_F(Convert, WaitsItsTurnAndClearsUpAfterAKill) {
  fs::path staging;
  {
    const OutputFolder other(out);
    staging = other.path();
    EXPECT_TRUE(fails_with([&] { run(); }, {"another conversion"}));
    EXPECT_TRUE(fs::exists(staging));
  }
  make_folders(staging);
  write_file(staging / "visual.mnn", "left by a killed process");
  run();
  EXPECT_FALSE(fs::exists(staging) || fs::exists(out / "visual.mnn"));
}

TEST_F(Convert, OnFirstUseConvertsOnceAndAgainOnlyWhenItMust) {
  std::atomic<int> conversions = 0;
  options.monitor.on_progress = [&](const Progress& progress) {
    if (progress.task == "Converting" && progress.done == progress.total) ++conversions;
  };
  const auto tensors_of = [&](const fs::path& path) {
    return open_quantised(path, 1, options.monitor)->files().weights;
  };
  std::jthread rival([&] { std::ignore = tensors_of(source / "config.json"); });
  const fs::path tensors = tensors_of(source);
  rival.join();
  EXPECT_EQ(conversions, 1);

  fs::resize_file(tensors, 100);
  EXPECT_EQ(tensors_of(source), tensors);
  EXPECT_EQ(conversions, 2);

  const std::string before = read_file(tensors);
  test::write_tiny_checkpoint(source, {.seed = 2});
  EXPECT_NE(read_file(tensors_of(source)), before);
  EXPECT_FALSE(fs::exists(tensors));
}

}  // namespace
}  // namespace minnow::convert
