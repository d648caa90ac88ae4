#include <cstring>

#include "backends/cpu/cpu_backend.h"
#include "base/files.h"
#include "base/half.h"
#include "harness.h"

namespace minnow::llm {
namespace {

namespace fs = std::filesystem;
using test::fails_with;

constexpr int64_t kVocabulary = 320;
constexpr int64_t kWidth = 64;

/// A bundle that a test may damage.
struct Copy {
  explicit Copy(const std::string& family) { fs::copy(tiny_bundle(family), dir.path()); }

  [[nodiscard]] testing::AssertionResult is_refused(
      std::initializer_list<std::string_view> parts) const {
    return fails_with([&] { load(dir.path()); }, parts);
  }
  void patch(const std::string& keys) const { patch_file(dir / "llm_config.json", keys); }
  void cut(const fs::path& name, uintmax_t bytes) const {
    fs::resize_file(dir / name, fs::file_size(dir / name) - bytes);
  }

  test::TempDir dir;
};

template <typename T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::vector<float> embedding(const Model& model, TokenId token) {
  std::vector<float> row(kWidth);
  model.embeddings().fetch_row(token, row);
  return row;
}

TEST(Model, FactsNeedNoWeights) {
  const Bundle bundle = Bundle::open(tiny_bundle("qwen3_5"));
  const ModelFacts facts = load::inspect_model(load::BundleSource(bundle), settings_of(bundle),
                                               make_cpu_backend({.threads = 1}));
  const Architecture& shape = facts.architecture;
  EXPECT_EQ(std::tuple(shape.width, shape.vocabulary, shape.position_axes),
            std::tuple(kWidth, kVocabulary, 3));
  EXPECT_EQ(std::tuple(shape.attention_layers, shape.recurrent_layers), std::tuple(1, 1));
  EXPECT_EQ(std::tuple(shape.heads, shape.kv_heads, shape.head_size), std::tuple(4, 2, 32));
  EXPECT_EQ(facts.state.per_row, 2 * 2 * 32 * 2);
  EXPECT_EQ(facts.context, kMaxDefaultContext);
  EXPECT_TRUE(facts.batches);
  EXPECT_TRUE(facts.sees_images);
}

TEST_P(EachFamily, ACheckpointAndItsBundleMakeTheSamePrompt) {
  const auto source = load::open_source(fs::path(tiny_bundle(GetParam())) += "-checkpoint");
  const auto stored = load::load_model(*source, {}, make_cpu_backend({.threads = 1}));
  const auto converted = load(tiny_bundle(GetParam()));
  EXPECT_EQ(stored->architecture().weight_bits, 16);
  EXPECT_EQ(stored->facts().trained_length, converted->facts().trained_length);
  EXPECT_EQ(prompt_of(*stored, {{"user", "Hi"}}).transcript.ids,
            prompt_of(*converted, {{"user", "Hi"}}).transcript.ids);
}

TEST(Model, TiedEmbeddingsAreTheOutputMatrix) {
  const auto model = tiny_model("llama");
  EXPECT_EQ(&model->embeddings(), model->output_matrix());
}

TEST(Model, ReadsEveryFormOfEmbeddingFile) {
  const Copy copy("llama");
  for (const int bits : {4, 8}) {
    for (const bool symmetric : {false, true}) {
      // Weight i of the table has the index i mod 13; block b has the scale b mod 5 + 1.
      std::string bytes;
      for (int i = 0; i < kVocabulary * kWidth; i += 8 / bits) {
        bytes += static_cast<char>(bits == 8 ? i % 13 : i % 13 << 4 | (i + 1) % 13);
      }
      const size_t scales = bytes.size();
      for (int block = 0; block < kVocabulary * 2; ++block) {
        if (symmetric) {
          append(bytes, float_to_half(static_cast<float>(block % 5 + 1)));
        } else {
          append(bytes, 0.5F);
          append(bytes, static_cast<float>(block % 5 + 1));
        }
      }
      write_file(copy.dir / fmt::format("embeddings_int{}.bin", bits), bytes);
      const auto model = load(copy.dir.path(), {},
                              fmt::format(R"({{"tie_embeddings": [0, {}, {}, {}, 32, {:d}]}})",
                                          scales, bytes.size() - scales, bits, symmetric));
      const int i = 7 * kWidth + 41;
      EXPECT_EQ(embedding(*model, 7)[41],
                (i % 13 - (1 << (bits - 1))) * (i / 32 % 5 + 1) + (symmetric ? 0 : 0.5));
    }
  }
  std::string bfloats;
  std::string halves;
  for (int i = 0; i < kVocabulary * kWidth; ++i) {
    append(bfloats, float_to_bfloat(static_cast<float>(i % 100)));
    append(halves, float_to_half(static_cast<float>(i % 100)));
  }
  write_file(copy.dir / "embeddings_bf16.bin", bfloats);
  write_file(copy.dir / "halves.bin", halves);
  EXPECT_EQ(embedding(*load(copy.dir.path(), {}, R"({"tie_embeddings": null})"), 2)[1], 29);
  const char* named = R"({"embedding_file": "halves.bin", "tie_embeddings": {"weight_offset": 0,
      "alpha_offset": 40960, "alpha_size": 0, "quant_bit": 16, "quant_block": 0}})";
  EXPECT_EQ(embedding(*load(copy.dir.path(), {}, named), 2)[1], 29);
}

TEST(Model, RefusesAWrongHiddenSize) {
  const Copy copy("llama");
  copy.patch(R"({"hidden_size": 128})");
  EXPECT_TRUE(copy.is_refused({"llm_config.json", "128", "64"}));
}

TEST(Model, RefusesWrongEmbeddingOffsets) {
  const Copy copy("llama");
  const int64_t at = tiny_model("llama")->embeddings().data.file_offset();
  for (const std::string& layout :
       {fmt::format("[{}, {}, 2560, 4, 64]", at + 2, at + 10242),
        std::string("[1, 9000000000, 8, 4, 64]"),
        std::string("[9000000000, 9000010240, 2560, 4, 64]"), std::string("[20, 10, 8, 4, 64]"),
        std::string("[1, 2, 3]"), std::string("[1, 2, 3, 0, 0]"), std::string("[-1, 2, 3, 4, 0]"),
        std::string("true")}) {
    copy.patch(R"({"tie_embeddings": )" + layout + "}");
    EXPECT_TRUE(copy.is_refused({"llm_config.json", "tie_embeddings"})) << layout;
  }
}

TEST(Model, RefusesTruncatedAndMissingFiles) {
  const Bundle bundle = Bundle::open(tiny_bundle("qwen3_5"));
  for (const std::string& name :
       {std::string("llm.mnn"), std::string("llm.mnn.weight"), std::string("embeddings_bf16.bin"),
        bundle.tokenizer_file().filename().string()}) {
    const Copy copy("qwen3_5");
    copy.cut(name, name.ends_with(".weight") ? 1 : fs::file_size(copy.dir / name) / 2);
    EXPECT_TRUE(copy.is_refused({name}));
    fs::remove(copy.dir / name);
    EXPECT_TRUE(copy.is_refused({name}));
  }
}

TEST(Model, RefusesAnotherModelsTokenizer) {
  const Copy copy("llama");
  std::string tokens = "430 1\n0 1 0\n5\n456\n";
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (int byte = 0; byte < 256; ++byte)
    tokens += fmt::format("{}{}==\n", kDigits[byte >> 2], kDigits[byte << 4 & 63]);
  for (int i = 0; i < 200; ++i)
    tokens += fmt::format("YW{}{}\n", kDigits[4 + i / 64], kDigits[i % 64]);
  write_file(copy.dir / "large.txt", tokens);
  patch_file(copy.dir / "config.json", R"({"tokenizer_file": "large.txt"})");
  EXPECT_TRUE(copy.is_refused({"large.txt", "456", "320"}));
}

TEST(Model, NonFiniteLogitsAreAnErrorThatSpoilsOnlyOneReply) {
  const Copy copy("qwen3_5");
  std::string table = read_file(copy.dir / "embeddings_bf16.bin");
  std::memset(&table[9 * kWidth * 2], 0xFF, kWidth * 2);
  write_file(copy.dir / "embeddings_bf16.bin", table);
  for (const char* precision : {"high", "low"}) {
    const auto model = load(copy.dir.path(), {.precision = precision});
    Conversation conversation(model);
    EXPECT_TRUE(fails_with([&] { conversation.reply(ids_prompt(*model, {1, 2, 9, 3}), greedy(1)); },
                           {"not finite"}));
    const Prompt sound = ids_prompt(*model, {1, 2, 3});
    EXPECT_TRUE(identical(record(conversation, sound, greedy(1)), cold(model, sound, greedy(1))));
  }
}

TEST(Model, OlderTemplateKeysGetOneBosEvenBesideAJinjaContext) {
  const Copy copy("llama");
  copy.patch(
      R"({"jinja": null, "user_prompt_template": "Q%s", "assistant_prompt_template": "A%s"})");
  // The stored template is the last thing in the tokenizer's file that needs to be there.
  const std::string source(load(tiny_bundle("llama"))->tokenizer().stored_chat().chat_template);
  const std::string tokenizer = read_file(copy.dir / "tokenizer.mtok");
  write_file(copy.dir / "tokenizer.mtok", tokenizer.substr(0, tokenizer.rfind(source) - 4));
  for (const char* keys : {"{}", R"({"jinja": {"context": {"enable_thinking": false}}})"}) {
    const auto model = load(copy.dir.path(), {}, keys);
    const TokenId bos = *model->tokenizer().find("<|begin_of_text|>");
    EXPECT_EQ(prompt_of(*model, {{"user", "?"}}).ids(), (std::vector<TokenId>{bos, 'Q', '?', 'A'}));
  }
}

TEST(Model, ABadTemplateSpoilsOnlyChats) {
  const auto model = load(tiny_bundle("llama"), {}, R"({"jinja": {"chat_template": "{% for"}})");
  EXPECT_TRUE(fails_with([&] { prompt_of(*model, {{"user", "Hi"}}); }, {"llm_config.json"}));
  EXPECT_EQ(cold(model, raw_prompt(*model, "Hi"), greedy(2)).reply.ids.size(), 2U);
}

}  // namespace
}  // namespace minnow::llm
