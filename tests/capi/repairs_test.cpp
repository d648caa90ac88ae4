#include <gtest/gtest.h>
#include <minnow/minnow_cpp.h>

#include "base/files.h"
#include "base/json.h"
#include "models/tiny_model.h"
#include "support/fixtures.h"

namespace minnow::v1 {
namespace {

void replace_in_file(const std::filesystem::path& path, std::string_view old,
                     std::string_view same_length) {
  std::string bytes = read_file(path);
  for (size_t at = 0; (at = bytes.find(old, at)) != std::string::npos;) {
    bytes.replace(at, old.size(), same_length);
  }
  write_file(path, bytes);
}

TEST(CApiRepairs, AnExportedLlamaHasTheCommandsDefaults) {
  const test::TempDir dir;
  const std::filesystem::path bundle = test::write_tiny_bundle(
      dir / "llama", {.config_patch = R"({"rope_theta": 5e5, "max_position_embeddings": 9000})"});
  // These make it a Llama 3.2 that another program wrote.
  replace_in_file(bundle / "tokenizer.mtok", "<|eot_id|>", "<|eom_id|>");
  replace_in_file(bundle / "llm.mnn", "minnow", "export");

  const auto facts = [&](const char* options) {
    return Json::parse(Model(bundle.string(), options).describe());
  };
  EXPECT_EQ(facts("{}")["context"], 9000);
  EXPECT_EQ(facts("{}")["repairs"], Json::array({"restored Llama 3's RoPE scaling (llama3:32)"}));
  EXPECT_EQ(facts(R"({"repairs": false})")["repairs"], Json::array());
  EXPECT_EQ(facts(R"({"rope_scaling": "none"})")["repairs"], Json::array());
}

}  // namespace
}  // namespace minnow::v1
