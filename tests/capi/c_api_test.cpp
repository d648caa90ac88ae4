#include <gmock/gmock.h>
#include <minnow/minnow_cpp.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "base/files.h"
#include "base/json.h"
#include "base/utf8.h"
#include "models/tiny_image_model.h"
#include "models/tiny_model.h"
#include "support/fixtures.h"

namespace minnow::v1 {
namespace {

using testing::HasSubstr;

constexpr const char* kSmallPicture =
    R"({"prompt": "a fish", "width": 64, "height": 32, "steps": 3})";

class CApi : public testing::Test {
 protected:
  static const test::TempDir& folder() {
    static const test::TempDir dir;
    return dir;
  }
  static const std::string& chat_bundle() {
    static const std::string path =
        test::write_tiny_bundle(folder() / "chat", {.family = "qwen3_5", .tower = true});
    return path;
  }
  static const std::string& image_bundle() {
    static const std::string path = test::write_tiny_image_bundle(folder() / "image");
    return path;
  }
  static std::string request(const Json& content, Json extra = Json::object()) {
    extra["messages"] = Json::array({{{"role", "user"}, {"content", content}}});
    extra["temperature"] = 0;
    extra.emplace("max_tokens", 20);
    return dump_json(extra);
  }
  static Json reply(Chat& chat, const std::string& text, const Callbacks& callbacks = {}) {
    return Json::parse(chat.reply(text, {}, callbacks));
  }
  template <typename Call>
  static minnow_status status_of(const Call& call) {
    try {
      call();
      return MINNOW_OK;
    } catch (const Failure& failure) {
      return failure.status();
    }
  }
  // Callbacks that have another thread cancel the call at its first report of progress in `task`.
  static Callbacks cancelling(std::string task) {
    Callbacks callbacks;
    callbacks.on_progress = [cancel = callbacks.cancel, task = std::move(task)](
                                std::string_view now, int64_t, int64_t) {
      if (now.starts_with(task)) std::thread([&] { cancel.request(); }).join();
    };
    return callbacks;
  }
};

TEST_F(CApi, NullArgumentsAreRefusedAndResultsCleared) {
  const Model model(chat_bundle());
  int unset = 0;
  auto* loaded = reinterpret_cast<minnow_model*>(&unset);
  minnow_chat* chat = nullptr;
  ASSERT_EQ(minnow_chat_new(model.get(), nullptr, &chat), MINNOW_OK);
  char* text = nullptr;
  int32_t* ids = nullptr;
  size_t count = 0;
  minnow_image image{1, 1, 3, nullptr};
  const minnow_callbacks unsized{};
  const std::string hello = request("Hi");
  for (const minnow_status status :
       {minnow_cancel_new(nullptr), minnow_model_load(nullptr, nullptr, nullptr, &loaded),
        minnow_model_load("x", nullptr, nullptr, nullptr), minnow_model_describe(nullptr, &text),
        minnow_model_describe(model.get(), nullptr),
        minnow_model_tokenize(nullptr, "a", 1, &ids, &count),
        minnow_model_tokenize(model.get(), nullptr, 1, &ids, &count),
        minnow_model_tokenize(model.get(), "a", 1, &ids, nullptr),
        minnow_chat_new(model.get(), nullptr, nullptr),
        minnow_chat_reply(nullptr, "{}", nullptr, 0, nullptr, &text),
        minnow_chat_reply(chat, nullptr, nullptr, 0, nullptr, &text),
        minnow_chat_reply(chat, hello.c_str(), nullptr, 1, nullptr, &text),
        minnow_chat_reply(chat, hello.c_str(), &image, 1, nullptr, &text),
        minnow_chat_reply(chat, hello.c_str(), nullptr, 0, &unsized, &text),
        minnow_chat_reply(chat, hello.c_str(), nullptr, 0, nullptr, nullptr),
        minnow_painter_load("x", nullptr, nullptr, nullptr), minnow_image_save(nullptr, "a.png"),
        minnow_painter_render(nullptr, "{}", nullptr, &image),
        minnow_image_decode(nullptr, 9, &image)}) {
    EXPECT_EQ(status, MINNOW_INVALID_ARGUMENT);
  }
  EXPECT_EQ(loaded, nullptr);
  EXPECT_THAT(minnow_last_error(), HasSubstr("'file' is NULL"));
  minnow_chat_free(chat);
  minnow_chat_free(nullptr);
  minnow_model_free(nullptr);
  minnow_painter_free(nullptr);
  minnow_cancel_request(nullptr);
  minnow_cancel_reset(nullptr);
  minnow_cancel_free(nullptr);
  minnow_free(nullptr);
}

TEST_F(CApi, AFailedLoadNamesTheCause) {
  const std::filesystem::path cut = test::write_tiny_bundle(folder() / "cut");
  std::filesystem::resize_file(cut / "llm.mnn.weight", 1000);
  EXPECT_EQ(status_of([&] { const Model model(cut); }), MINNOW_BAD_MODEL);
  EXPECT_THAT(minnow_last_error(), HasSubstr("llm.mnn.weight"));
  EXPECT_EQ(status_of([&] { const Model model(folder() / "absent\xFF"); }), MINNOW_NOT_FOUND);
  EXPECT_TRUE(is_valid_utf8(minnow_last_error()));
  for (const char* options : {"[]", "{", R"({"thread": 2})", R"({"threads": "2"})",
                              R"({"threads": 1e30})", R"({"precision": "medium"})"}) {
    EXPECT_EQ(status_of([&] { const Model model(chat_bundle(), options); }),
              MINNOW_INVALID_ARGUMENT)
        << options;
  }
}

TEST_F(CApi, StreamedPiecesAreWholeCharactersAndJoinToTheReply) {
  Chat chat{Model(chat_bundle())};
  std::string joined;
  const auto collect = [&](std::string_view piece, bool /*is_reasoning*/) {
    EXPECT_TRUE(is_valid_utf8(piece));
    joined += piece;
  };
  // The vocabulary is of bytes, so the schema forces each character out a byte at a time.
  const Json answer =
      reply(chat, request("Hi", {{"schema", {{"const", "a🦦𠮷b"}}}}), {.on_text = collect});
  EXPECT_EQ(joined, "\"a🦦𠮷b\"");
  EXPECT_EQ(answer["text"], joined);
  EXPECT_EQ(answer["finish_reason"], "stop");
}

TEST_F(CApi, PicturesReachTheModelAndTheirIndexesAreChecked) {
  Chat chat{Model(chat_bundle())};
  const std::vector<uint8_t> dark(40 * 30 * 3, 0);
  const std::vector<uint8_t> light(40 * 30 * 3, 250);
  const std::array images{minnow_image{40, 30, 3, dark.data()},
                          minnow_image{40, 30, 3, light.data()}};
  const auto about = [&](int index) {
    return Json::parse(
        chat.reply(request(Json::array({{{"type", "image"}, {"image", index}}})), images))["ids"];
  };
  EXPECT_NE(about(0), about(1));
  EXPECT_EQ(status_of([&] { about(2); }), MINNOW_INVALID_ARGUMENT);
}

TEST_F(CApi, ALoadCanBeCancelled) {
  const std::string unpacked = test::write_tiny_bundle(folder() / "unpacked");
  EXPECT_EQ(status_of([&] { const Model model(unpacked, "{}", cancelling("Packing")); }),
            MINNOW_CANCELLED);
  EXPECT_EQ(Model(unpacked).tokenize("q").size(), 1);
}

TEST_F(CApi, ACancelledPrefillLeavesTheChatAsGoodAsNew) {
  const Model model(chat_bundle());
  Chat chat(model);
  Chat fresh{Model(chat_bundle())};
  const std::string long_chat = request(std::string(1200, 'x'));
  const Json stopped = reply(chat, long_chat, cancelling("Reading"));
  EXPECT_EQ(stopped["finish_reason"], "cancelled");
  EXPECT_TRUE(stopped["ids"].empty());
  EXPECT_EQ(reply(chat, long_chat)["ids"], reply(fresh, long_chat)["ids"]);
}

TEST_F(CApi, ACancelledReplyEndsWithTheLastPieceThatItsCallerHeard) {
  const Model model(chat_bundle());
  Chat chat(model);
  Chat other(model);
  const std::string forced = request("Hi", {{"schema", {{"const", "abcdefgh"}}}});
  std::string heard;
  Json whole;
  Callbacks callbacks;
  callbacks.on_text = [&, cancel = callbacks.cancel, caller = std::this_thread::get_id()](
                          std::string_view piece, bool /*is_reasoning*/) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    heard += piece;
    if (heard != "\"ab") return;
    whole = reply(other, forced);  // Meanwhile the first reply runs ahead, to its end.
    cancel.request();
  };
  const Json stopped = reply(chat, forced, callbacks);
  EXPECT_EQ(heard, "\"ab");
  EXPECT_EQ(stopped["text"], heard);
  EXPECT_EQ(stopped["finish_reason"], "cancelled");
  ASSERT_EQ(whole["text"], "\"abcdefgh\"");
  ASSERT_LT(stopped["ids"].size(), whole["ids"].size());
  EXPECT_TRUE(std::equal(stopped["ids"].begin(), stopped["ids"].end(), whole["ids"].begin()));
}

TEST_F(CApi, TheChatsOfAModelShareItsCache) {
  const Model model(chat_bundle());
  Chat first(model);
  Chat second(model);
  const std::string long_chat = request(std::string(300, 'x'));
  const Json fresh = reply(first, long_chat);
  const Json again = reply(second, long_chat);
  EXPECT_EQ(fresh["stats"]["cached_tokens"], 0);
  EXPECT_GE(again["stats"]["cached_tokens"], 300);
  EXPECT_EQ(again["ids"], fresh["ids"]);
}

TEST_F(CApi, AForkedChildIsRefusedInsteadOfWaitingForEver) {
  Chat chat{Model(chat_bundle())};
  EXPECT_EXIT(std::_Exit(status_of([&] { reply(chat, request("Hi")); })),
              testing::ExitedWithCode(MINNOW_UNSUPPORTED), "");
}

TEST_F(CApi, ARenderCanBeCancelledAndThenRepeated) {
  Painter painter(image_bundle());
  for (const char* task : {"Reading", "Denoising", "Decoding"}) {
    EXPECT_EQ(status_of([&] { (void)painter.render(kSmallPicture, cancelling(task)); }),
              MINNOW_CANCELLED);
  }
  painter.render(kSmallPicture).save(folder() / "again.png");
  const Picture saved = Picture::decode(read_file(folder() / "again.png"));
  const Picture fresh = Painter(image_bundle()).render(kSmallPicture);
  ASSERT_EQ(saved.image().width * saved.image().height * saved.image().channels, 64 * 32 * 4);
  EXPECT_TRUE(
      std::equal(fresh.image().pixels, fresh.image().pixels + 64 * 32 * 4, saved.image().pixels));
}

TEST_F(CApi, AModelRefusesFilesThatAreNoLongerItsOwn) {
  test::TinyModel shape{.family = "qwen3_5", .tower = true};
  const std::filesystem::path own = test::write_tiny_bundle(folder() / "changing", shape);
  shape.seed = 2;
  const std::filesystem::path other = test::write_tiny_bundle(folder() / "replacement", shape);
  const Model model(own.string());
  Chat chat(model);
  const Json before = reply(chat, request("Hi"))["ids"];

  // Renaming leaves the decoder as it was mapped, but the tower has not been opened yet.
  for (const auto& file : std::filesystem::directory_iterator(other)) {
    if (file.path().filename().string().starts_with("visual")) {
      write_file(own / file.path().filename(), read_file(file.path()));
    }
  }
  const std::vector<uint8_t> pixels(size_t{64} * 64 * 3);
  const minnow_image picture{64, 64, 3, pixels.data()};
  const std::string seeing = request(Json::array({{{"type", "image"}, {"image", 0}}}));
  EXPECT_EQ(status_of([&] { (void)chat.reply(seeing, {&picture, 1}); }), MINNOW_BAD_MODEL);
  EXPECT_EQ(reply(chat, request("Hi"))["ids"], before);

  std::filesystem::resize_file(own / "llm.mnn.weight", 0);
  EXPECT_EQ(status_of([&] { reply(chat, request("Hi")); }), MINNOW_BAD_MODEL);
}

TEST_F(CApi, APainterRefusesAnyFileThatWasCutShort) {
  for (const std::string name : {"text_encoder.mnn.weight", "dit.mnn", "vae_decoder.mnn"}) {
    const std::filesystem::path own = test::write_tiny_image_bundle(folder() / ("cut-" + name));
    Painter painter(own.string());
    std::filesystem::resize_file(own / name, 0);
    EXPECT_EQ(status_of([&] { (void)painter.render(kSmallPicture); }), MINNOW_BAD_MODEL) << name;
  }
}

TEST_F(CApi, AnEditChecksItsImages) {
  Painter painter(test::write_tiny_image_bundle(folder() / "plain").string());
  const std::vector<uint8_t> pixels(size_t{64} * 64 * 3);
  const minnow_image picture{64, 64, 3, pixels.data()};
  const auto status = [&](const char* keys, const std::vector<minnow_image>& images) {
    return status_of(
        [&] { (void)painter.edit(fmt::format(R"({{"prompt": "a"{}}})", keys), images); });
  };
  EXPECT_EQ(status(R"(, "init_image": 1)", {picture}), MINNOW_INVALID_ARGUMENT);
  EXPECT_EQ(status(R"(, "mask": 0)", {picture}), MINNOW_INVALID_ARGUMENT);
  EXPECT_EQ(status(R"(, "init_image": 0)", {{64, 64, 3, nullptr}}), MINNOW_INVALID_ARGUMENT);
  EXPECT_EQ(status(R"(, "init_image": 0, "strength": 2)", {picture}), MINNOW_INVALID_ARGUMENT);
  EXPECT_EQ(status("", {picture}), MINNOW_UNSUPPORTED);
  EXPECT_THAT(minnow_last_error(), testing::HasSubstr("no vision tower"));
}

TEST_F(CApi, ThreadsShareAModelButNotAChat) {
  const Model model(chat_bundle(), R"({"threads": 2})");
  const auto alone = [&] {
    Chat own(model);
    return reply(own, request("Hi", {{"ignore_eos", true}}))["ids"];
  };
  auto other = std::async(std::launch::async, alone);
  EXPECT_EQ(alone(), other.get());

  Chat chat(model);
  const auto reenter = [&](std::string_view, int64_t, int64_t) { (void)chat.reply(request("Hi")); };
  EXPECT_EQ(status_of([&] { reply(chat, request("Hi"), {.on_progress = reenter}); }), MINNOW_BUSY);
}

}  // namespace
}  // namespace minnow::v1
