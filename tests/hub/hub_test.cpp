#include "hub/hub.h"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

#include "hub/http.h"
#include "hub/selection.h"
#include "support/fixtures.h"

namespace minnow::hub {
namespace {

using Paths = std::vector<std::string>;

Listing listing_of(const Paths& paths) {
  Listing listing;
  for (const std::string& path : paths) listing.push_back({path});
  return listing;
}

/// The order of a listing must not matter.
void expect_selection(const Paths& needed, const Paths& others) {
  Paths all = needed;
  all.insert(all.end(), others.begin(), others.end());
  for (const Paths& paths : {all, Paths(all.rbegin(), all.rend())}) {
    std::set<std::string> chosen;
    for (const RemoteFile& file : needed_files(listing_of(paths))) chosen.insert(file.path);
    EXPECT_EQ(chosen, std::set<std::string>(needed.begin(), needed.end()));
  }
}

TEST(Names, OnlyThoseThatStayInTheCachePass) {
  for (const char* name : {"a/b", "taobao-mnn/Qwen3.5-2B-MNN", "a/b@v1.0", "a/b@refs/pr/1"}) {
    EXPECT_TRUE(is_model_name(name)) << name;
  }
  for (const char* name : {"", "a", "a/", "/a", "a/b/c", "../a", "./a", "a/..", "a--b/c", "a/b c",
                           "a/b?x", "a/b@", "a/b@..", "a/b@x/../../y", "a/b@/x", "a/b@x\n"}) {
    EXPECT_FALSE(is_model_name(name)) << name;
  }
}

TEST(Selection, AChatBundleBringsEveryWeightAndHead) {
  expect_selection({"config.json", "llm_config.json", "llm.mnn", "llm.mnn.weight", "tokenizer.txt",
                    "embeddings_bf16.bin", "visual.mnn", "visual.mnn.weight", "mtp-v32k.mnn",
                    "mtp-v32k.mnn.weight", "mtp-v32k.mnn.vocab", "parts/head.mnn"},
                   {"README.md", ".gitattributes", "llm.mnn.json", "export_args.json", "logo.png",
                    "model.safetensors", "pytorch_model.bin", "onnx/llm.onnx", "int8/config.json",
                    "int8/llm.mnn", "int8/llm.mnn.weight"});
}

TEST(Selection, AnImageBundle) {
  expect_selection({"dit.mnn", "dit.mnn.weight", "text_encoder.mnn", "text_encoder.mnn.weight",
                    "vae_decoder.mnn", "vae_encoder.mnn", "tokenizer.json", "vae_config.json"},
                   {"README.md", "samples/fox.png", "samples/prompts.txt"});
}

TEST(Selection, ACheckpointLeavesOtherFormats) {
  expect_selection({"config.json", "generation_config.json", "model-00001-of-00002.safetensors",
                    "model-00002-of-00002.safetensors", "model.safetensors.index.json",
                    "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"},
                   {"onnx/model.onnx", "onnx/config.json", "pytorch_model.bin", "model.gguf",
                    "pytorch_model.bin.index.json", "consolidated.safetensors", "vocab.json",
                    "original/model.safetensors", "trainer_state.json"});
  expect_selection({"config.json", "model.safetensors", "tokenizer.model"}, {});
  expect_selection(
      {"model_index.json", "vae/config.json", "vae/diffusion_pytorch_model.safetensors",
       "processor/tokenizer.json", "scheduler/scheduler_config.json"},
      {"whole.safetensors", "processor/merges.txt"});
  expect_selection({}, {"config.json", "pytorch_model.bin", "tokenizer.json"});
}

TEST(Selection, AMissingShardShowsInTheNames) {
  Paths paths = {"config.json", "tokenizer.json", "tokenizer_config.json",
                 "model.safetensors.index.json", "model-00002-of-00002.safetensors"};
  EXPECT_FALSE(looks_whole(listing_of(paths)));
  paths.emplace_back("model-00001-of-00002.safetensors");
  EXPECT_TRUE(looks_whole(listing_of(paths)));
}

TEST(Urls, ResolveOnlyToTheWeb) {
  EXPECT_EQ(resolve_url("https://hub.test/a/b", "/c?d=%2F"), "https://hub.test/c?d=%2F");
  EXPECT_TRUE(test::fails_with([] { (void)resolve_url("https://hub.test/", "http://hub.test/"); },
                               {"not encrypted"}));
  EXPECT_TRUE(test::fails_with([] { (void)resolve_url("http://hub.test/", "ftp://hub.test/a"); },
                               {"not an HTTP"}));
  EXPECT_EQ(encode_url_part("a b/é#?", "/"), "a%20b/%C3%A9%23%3F");
}

}  // namespace
}  // namespace minnow::hub
