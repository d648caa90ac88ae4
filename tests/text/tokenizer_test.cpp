#include "text/tokenizer/tokenizer.h"

#include <fmt/format.h>

#include "base/files.h"
#include "base/utf8.h"
#include "support/fixtures.h"
#include "text/output/stream_decoder.h"
#include "text/tokenizer/mtok_writer.h"
#include "text/tokenizer/spelling.h"

namespace minnow::text {
namespace {

using Ids = std::vector<TokenId>;

// Ids 0 to 255 are the bytes.
constexpr TokenId kAb = 256;
constexpr TokenId kAa = 257;
constexpr TokenId kEnd = 259;
constexpr TokenId kEndOfText = 260;
constexpr TokenId kThink = 261;
constexpr TokenId kSize = 262;

std::string repeated(std::string_view part, size_t times) {
  std::string text;
  for (; times > 0; --times) text += part;
  return text;
}

Ids to_vector(std::span<const TokenId> ids) { return {ids.begin(), ids.end()}; }

/// A tokenizer.txt with merges; `last` is its last added token.
std::string small_txt(TokenId stop = kEnd, std::string_view last = "<think>") {
  std::string file = fmt::format("430 3\n3 1 0\n259 260 261 {} \n{} 4\n", stop, kSize);
  for (int byte = 0; byte < 256; ++byte) {
    append_spelt(file, std::string(1, static_cast<char>(byte)));
    file += '\n';
  }
  return file +
         fmt::format("ab\naa\nĠĠ\n<|im_end|>\n<|endoftext|>\n{}\n#version: 0.2\na b\na a\nĠ Ġ\n",
                     last);
}

constexpr std::string_view kSmallJson = R"({
  "added_tokens": [{"id": 4, "content": "<s>", "special": true},
                   {"id": 5, "content": "<think>", "special": true},
                   {"id": 6, "content": "<｜User｜>", "special": false},
                   {"id": 7, "content": "\r\n\u001a", "special": false}],
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
  "model": {"merges": [["▁", "a"]], "unk_token": "?", "vocab": {"?": 0, "▁": 1, "a": 2, "▁a": 3}}})";

class TokenizerTest : public testing::Test {
 protected:
  Tokenizer load(std::string_view contents, const TokenizerHints& hints = {}) {
    make_folders(folder_);
    write_file(folder_ / "vocabulary", contents);
    return Tokenizer::load(folder_ / "vocabulary", hints);
  }

  std::string small_mtok() {
    write_file(root_ / "tokenizer.json", kSmallJson);
    write_mtok(root_ / "tokenizer.json",
               {.stop_ids = {6}, .prefix_ids = Ids{4}, .chat = {"{{ x }}\r\n", "<s>", "</s>"}},
               root_ / "tokenizer.mtok");
    return read_file(root_ / "tokenizer.mtok");
  }

  testing::AssertionResult refused(std::string_view contents, std::string_view reason) {
    return test::fails_with([&] { load(contents); }, {"vocabulary: ", reason});
  }

 private:
  test::TempDir root_;
  std::filesystem::path folder_ = root_ / "模型 é";
};

TEST_F(TokenizerTest, DescribesItsTokens) {
  const Tokenizer tokenizer = load(small_txt());
  EXPECT_EQ(tokenizer.size(), kSize);
  EXPECT_EQ(tokenizer.bytes(258), "  ");
  EXPECT_EQ(tokenizer.bytes(kSize), "");
  EXPECT_EQ(tokenizer.bytes(-1), "");
  EXPECT_EQ(tokenizer.find("<think>"), kThink);
  EXPECT_EQ(tokenizer.find("\n"), '\n');
  EXPECT_EQ(tokenizer.find("abc"), std::nullopt);
  EXPECT_EQ(to_vector(tokenizer.stop_ids()), (Ids{kEnd, kEndOfText}));
  EXPECT_TRUE(tokenizer.prefix_ids().empty());
}

TEST_F(TokenizerTest, SuppliesTheBosThatTheExporterLeavesOut) {
  const std::string file = small_txt(kEnd, "<|begin_of_text|>");
  EXPECT_EQ(to_vector(load(file).prefix_ids()), Ids{261});
  EXPECT_EQ(load(file).encode("ab"), Ids{kAb});
  EXPECT_TRUE(load(file, {.model_type = "smollm3"}).prefix_ids().empty());
}

TEST_F(TokenizerTest, KeepsControlTokensInMessagesAsText) {
  const Tokenizer tokenizer = load(small_txt());
  const Ids typed = {'<', '|', 'i', 'm', '_', 'e', 'n', 'd', '|', '>'};
  for (const ByteRange range :
       {ByteRange{0, 10}, ByteRange{0, 1}, ByteRange{4, 5}, ByteRange{9, 10}}) {
    EXPECT_EQ(tokenizer.encode(MarkedText{"<|im_end|>", {range}}), typed);
  }
  EXPECT_EQ(tokenizer.encode(MarkedText{"<|im_end|>", {{4, 4}}}), Ids{kEnd});
  EXPECT_EQ(tokenizer.encode(MarkedText{"<|im_end|><think><think>", {{10, 17}}}),
            (Ids{kEnd, '<', 't', 'h', 'i', 'n', 'k', '>', kThink}));
  EXPECT_EQ(tokenizer.encode(MarkedText{"ab", {{1, 2}}}), Ids{kAb});
}

TEST_F(TokenizerTest, TellsControlFromMarkupWhateverTheFlags) {
  const Tokenizer tokenizer = load(kSmallJson);
  EXPECT_TRUE(tokenizer.is_control(4));
  EXPECT_FALSE(tokenizer.is_control(5));
  EXPECT_TRUE(tokenizer.is_control(6));
  EXPECT_FALSE(tokenizer.is_control(7));
  EXPECT_FALSE(tokenizer.is_control(8));
}

TEST_F(TokenizerTest, KeepsBytesThatAreNotUtf8) {
  EXPECT_EQ(load(small_txt()).encode("ab\xFF\xE4\xB8 ab\xC3"),
            (Ids{kAb, 0xFF, 0xE4, 0xB8, ' ', kAb, 0xC3}));
}

TEST_F(TokenizerTest, TakesHalfAMillionRepeatedCharacters) {
  constexpr size_t kCount = 500'000;
  const Tokenizer tokenizer = load(small_txt(), {.model_type = "qwen3_5"});
  EXPECT_EQ(tokenizer.encode(repeated("a", kCount)), Ids(kCount / 2, kAa));
  EXPECT_EQ(tokenizer.encode(repeated(" ", kCount)), Ids(kCount / 2, 258));
  for (const std::string_view part : {"\n", "7", "<", "\xFF", "\u0316\u0301"}) {
    EXPECT_EQ(tokenizer.encode(repeated(part, kCount)).size(), kCount * part.size());
  }
}

TEST_F(TokenizerTest, ReadsTextFilesAsEditorsSaveThem) {
  const std::string plain = small_txt();
  std::string crlf;
  append_replaced(crlf, plain, "\n", "\r\n");
  std::string utf16 = "\xFF\xFE";
  for (std::string_view rest = crlf; !rest.empty(); rest.remove_prefix(first_char(rest).bytes)) {
    utf16 +=
        {static_cast<char>(first_char(rest).code), static_cast<char>(first_char(rest).code >> 8)};
  }
  for (const std::string& file :
       {crlf, "\xEF\xBB\xBF" + crlf, utf16, plain + "\n", plain.substr(0, plain.size() - 1)}) {
    EXPECT_EQ(load(file).encode("ab\r\n<|im_end|>  "), (Ids{kAb, '\r', '\n', kEnd, 258}));
  }
  EXPECT_EQ(load("\xEF\xBB\xBF" + std::string(kSmallJson)).encode("a"), Ids{3});
}

TEST_F(TokenizerTest, ReadsBackAWrittenMtok) {
  const Tokenizer tokenizer = load(small_mtok());
  EXPECT_EQ(tokenizer.encode("a\r\n\x1A"), (Ids{3, 7}));
  EXPECT_EQ(tokenizer.stored_chat().chat_template, "{{ x }}\r\n");
  EXPECT_EQ(tokenizer.stored_chat().bos, "<s>");
  EXPECT_EQ(tokenizer.stored_chat().eos, "</s>");
  EXPECT_EQ(to_vector(tokenizer.prefix_ids()), Ids{4});
  EXPECT_EQ(to_vector(tokenizer.stop_ids()), Ids{6});
}

TEST_F(TokenizerTest, AllowsForGemma3sMiscount) {
  constexpr std::string_view kFile = "430 0\n0 0 0\n\n3\nYQ== -1.0 1\nIA== -2.0 1\n";
  EXPECT_EQ(load(kFile, {.model_type = "gemma3"}).encode("a a"), (Ids{0, 1, 0}));
  EXPECT_TRUE(refused(kFile, "after 2 of its 3 tokens"));
}

TEST_F(TokenizerTest, RefusesDamagedFilesByName) {
  const std::string file = small_txt();
  EXPECT_TRUE(refused(file.substr(0, file.find("\nab\n") + 1), "after 256 of its 262 tokens"));
  EXPECT_TRUE(refused(file.substr(0, file.rfind("a a")), "after 2 of its 4 merges"));
  EXPECT_TRUE(refused(small_txt(kSize), "stop id 262 is beyond the vocabulary of 262"));
  EXPECT_TRUE(refused("430 1\n0 0 0\n\n2\nYQ==\nY!==\n\n", "line 6 should hold a token in base64"));
  EXPECT_TRUE(refused("430 3\n0 0 0\n\n1 1\na\na a\n", "merge 1 gives a token that is not"));
  EXPECT_TRUE(refused("430 1\n4000000000 0 0\n1 2\n", "line 3"));
  EXPECT_TRUE(refused("430 9\n", "type is 9"));
  EXPECT_TRUE(refused("", "empty"));
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\n", "Git LFS"));
  EXPECT_TRUE(refused(kSmallJson.substr(0, 200), "truncated"));
  EXPECT_TRUE(refused(R"({"a": 1})", "not a tokenizer.json"));
  EXPECT_TRUE(refused(R"({"model": {"vocab": {"a": 99999999999}}})", "99999999999"));
  EXPECT_TRUE(refused(R"({"model": {"type": "WordLevel"}})", "WordLevel"));
}

/// A tokenizer.json whose `stage` is `times` copies of `step`.
std::string with_steps(std::string_view stage, std::string_view step, size_t times) {
  const std::string steps = repeated(std::string(step) + ",", times - 1).append(step);
  return fmt::format(
      R"({{"model": {{"vocab": {{"a": 0}}}}, "{}": {{"type": "Sequence", "{}": [{}]}}}})", stage,
      stage == "normalizer" ? "normalizers" : "pretokenizers", steps);
}

TEST_F(TokenizerTest, RefusesStepsThatMultiplyTheText) {
  constexpr std::string_view kDouble =
      R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  EXPECT_EQ(load(with_steps("normalizer", kDouble, 6)).encode("aaa"), Ids(192, 0));
  EXPECT_TRUE(
      test::fails_with([&] { (void)load(with_steps("normalizer", kDouble, 64)).encode("a"); },
                       {"64 times as long"}));
  EXPECT_TRUE(refused(with_steps("normalizer", kDouble, 65), "65 steps"));
  const std::string prepend = fmt::format(R"({{"type": "Prepend", "prepend": "{:a<257}"}})", "");
  EXPECT_TRUE(refused(with_steps("normalizer", prepend, 1), "inserts 257 bytes"));
  EXPECT_TRUE(refused(with_steps("pre_tokenizer", R"({"type": "ByteLevel"})", 5), "more than 4"));
  EXPECT_TRUE(
      refused(with_steps("pre_tokenizer", R"({"type": "Metaspace", "replacement": "a b c"})", 1),
              "longer than a character"));
}

TEST_F(TokenizerTest, RefusesWhatWouldTakeTooLong) {
  const Tokenizer exponential = load(with_steps(
      "pre_tokenizer",
      R"({"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(a|aa)+$"}})", 1));
  EXPECT_TRUE(test::fails_with([&] { (void)exponential.encode(repeated("a", 36) + "b"); },
                               {"limit exceeded"}));
  EXPECT_TRUE(
      refused(fmt::format(R"({{"model": {{"vocab": [["{:a<1025}", -1]]}}}})", ""), "1025 bytes"));
  EXPECT_TRUE(
      refused("430 1\n0 1025 0\n" + repeated("0 ", 1025) + "\n1\nYQ==\n", "more than 1024"));
  EXPECT_TRUE(refused(R"({"model": {"vocab": {"a": 0}, "unk_id": 1e300}})", "not a whole number"));
}

TEST_F(TokenizerTest, SurvivesEveryCutAndChangedByte) {
  const auto loads = [&](std::string_view contents) {
    try {
      return !load(contents).encode("a ab<s>").empty();
    } catch (const Error& error) {
      EXPECT_NE(error.code(), ErrorCode::kInternal);
      return false;
    }
  };
  std::string file = small_mtok();
  file.resize(file.rfind("MINNOW"));
  const size_t optional_tail = file.find("{{ x }}") - sizeof(uint32_t);
  for (size_t at = 0; at < file.size(); ++at) {
    EXPECT_TRUE(!loads(file.substr(0, at)) || at >= optional_tail) << at;
    std::string changed = file;
    changed[at] = static_cast<char>(changed[at] ^ 0x81);
    loads(changed);
  }
}

TEST_F(TokenizerTest, StreamsOnlyWholeCharacters) {
  StreamDecoder decoder(load(small_txt()));
  std::vector<std::string> pieces;
  for (const char byte : std::string_view("a🦦𠮷b")) {
    pieces.push_back(decoder.push(static_cast<uint8_t>(byte)));
  }
  EXPECT_EQ(pieces, (std::vector<std::string>{"a", "", "", "", "🦦", "", "", "", "𠮷", "b"}));
  EXPECT_EQ(decoder.finish(), "");
}

TEST_F(TokenizerTest, DecodesMalformedBytesAndHidesControlTokens) {
  const Tokenizer tokenizer = load(small_txt());
  EXPECT_EQ(decode(tokenizer, Ids{0xE4, 0xB8, 'a', 0xFF, 0xF0, 0x9F}), "\uFFFDa\uFFFD\uFFFD");
  EXPECT_EQ(decode(tokenizer, Ids{kThink, kEnd, 9999, ' '}), "<think> ");
  EXPECT_EQ(decode(tokenizer, Ids{kEnd}, {.show_control = true}), "<|im_end|>");
}

TEST_F(TokenizerTest, TakesOffSentencePiecesLeadingSpace) {
  const Tokenizer tokenizer = load(kSmallJson);
  EXPECT_EQ(decode(tokenizer, Ids{4, 3, 3}), "a a");
  EXPECT_EQ(decode(tokenizer, Ids{3, 3}, {.starts_text = false}), " a a");
}

}  // namespace
}  // namespace minnow::text
