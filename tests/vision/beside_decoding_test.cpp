// Pictures through the scheduler. An encoder that waits for the test's word stands in for a slow
// tower, so nothing here depends on time.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "base/json.h"
#include "engine/backends.h"
#include "engine/scheduler.h"
#include "load/source.h"
#include "models/tiny_model.h"
#include "support/fixtures.h"

namespace minnow::vision {
namespace {

using llm::TokenId;

void wait_until(const std::function<bool()>& holds) {
  while (!holds()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// Unlike Qwen's, its layout has separators and no grid. Every picture reads as the text kSpelt,
/// because its rows are those tokens' embeddings.
class SpellingEncoder final : public llm::MediaEncoder {
 public:
  static constexpr std::array<TokenId, 7> kSpelt = {11, 12, 13, 50, 14, 15, 50};

  explicit SpellingEncoder(const llm::ModelParts& parts)
      : qwen_(parts.vision), table_(parts.embeddings) {}

  [[nodiscard]] llm::MediaMarker marker(const text::Tokenizer& tokenizer) const override {
    return qwen_->marker(tokenizer);
  }
  [[nodiscard]] image::Scaling scaling(image::Size size) const override { return {size}; }
  [[nodiscard]] llm::MediaLayout layout(const image::Image& /*image*/) const override {
    return {
        .ids = {kPad, kPad, kPad, 50, kPad, kPad, 50}, .embedded = {{0, 3}, {4, 2}}, .advance = 7};
  }

  [[nodiscard]] std::shared_ptr<const llm::MediaRows> encode(
      const image::Image& /*image*/, const Monitor& monitor,
      std::string_view cache_scope) override {
    scope = cache_scope;
    monitor.report({.task = "Spelling", .done = 0, .total = 1});
    started = true;
    wait_until([&] {
      check_cancel(monitor.cancel);
      return may_end.load();
    });
    if (fails) throw Error(ErrorCode::kNumeric, "the tower fell");
    const int64_t width = table_->columns;
    llm::MediaRows rows{.embeddings = std::vector<float>(5 * width)};
    for (int row = 0; row < 5; ++row) {
      table_->fetch_row(11 + row, std::span(rows.embeddings).subspan(row * width, width));
    }
    monitor.report({.task = "Spelling", .done = 1, .total = 1});
    return std::make_shared<const llm::MediaRows>(std::move(rows));
  }

  std::atomic<bool> started{false};
  std::atomic<bool> may_end{false};
  std::atomic<bool> fails{false};
  std::string scope;

 private:
  static constexpr TokenId kPad = 1;

  std::shared_ptr<const llm::MediaEncoder> qwen_;
  std::shared_ptr<const Matrix> table_;
};

struct Answer {
  llm::Reply reply;
  std::vector<float> logits;
  std::string error;
};

class BesideDecoding : public testing::Test {
 protected:
  void start(bool real_tower = false) {
    static const test::TempDir kParent;
    static const std::filesystem::path kTiny =
        test::write_tiny_bundle(kParent / "tiny", {.family = "qwen3_5", .tower = true});
    const auto source = load::open_source(kTiny);
    // Passes of two rows cut a picture at every kind of place.
    llm::Settings settings = llm::resolve_settings(source->read_settings({}), {.chunk = 2});
    settings.cache_dir.clear();
    const auto backend = engine::make_backend("cpu", 2);
    llm::ModelParts parts = source->read_parts(settings, backend, {});
    if (!real_tower) parts.vision = encoder_ = std::make_shared<SpellingEncoder>(parts);
    model_ = llm::Model::assemble(std::move(parts), settings, backend);
    scheduler_ =
        std::make_unique<engine::Scheduler>(model_, nullptr, engine::SchedulerOptions{}, counters_);
  }

  [[nodiscard]] llm::Prompt photo() const {
    const Json messages =
        parse_json(R"([{"role": "user", "content": [{"type": "image"}]}])", "messages");
    const auto picture = std::make_shared<const image::Image>(image::make_image(64, 64));
    return llm::chat_prompt(*model_, {.messages = &messages, .images = {picture}});
  }

  [[nodiscard]] llm::Prompt text() const { return llm::ids_prompt(*model_, {5, 6, 7}); }

  std::future<Answer> ask(llm::Prompt prompt, std::string scope = {}, Monitor monitor = {}) {
    const auto logits = std::make_shared<std::vector<float>>();
    const auto promise = std::make_shared<std::promise<Answer>>();
    engine::Job job{
        .prompt = std::move(prompt),
        .options = {.sampling = {.temperature = 0}, .max_tokens = 8, .ignore_eos = true},
        .monitor = std::move(monitor)};
    job.options.cache_scope = std::move(scope);
    job.options.on_delta = [logits](const llm::Delta& delta) {
      logits->insert(logits->end(), delta.logits.begin(), delta.logits.end());
    };
    job.on_done = [logits, promise](llm::Reply reply, const std::exception_ptr& failure) {
      Answer answer{std::move(reply), *logits};
      try {
        if (failure) std::rethrow_exception(failure);
      } catch (const Error& error) {
        answer.error = error.what();
      }
      promise->set_value(std::move(answer));
    };
    std::future<Answer> answer = promise->get_future();
    EXPECT_TRUE(scheduler_->submit({std::move(job)}));
    return answer;
  }

  std::future<Answer> begin_photo(Monitor monitor = {}) {
    std::future<Answer> answer = ask(photo(), "ann", std::move(monitor));
    wait_until([&] { return encoder_->started.load(); });
    return answer;
  }

  CancelToken token_;
  std::shared_ptr<SpellingEncoder> encoder_;
  std::shared_ptr<const llm::Model> model_;
  engine::SchedulerCounters counters_;
  std::unique_ptr<engine::Scheduler> scheduler_;
};

TEST_F(BesideDecoding, AStreamAdvancesWhileAPhotoIsEncoded) {
  start();
  std::future<Answer> seen = begin_photo();
  EXPECT_EQ(ask(text()).get().reply.ids.size(), 8U);
  EXPECT_EQ(counters_.running, 1);
  encoder_->may_end = true;
  EXPECT_EQ(seen.get().reply.ids.size(), 8U);
  EXPECT_EQ(encoder_->scope, "ann");
  EXPECT_EQ(counters_.prefilled_tokens, photo().transcript.size() + 3);
}

TEST_F(BesideDecoding, ALayoutWithSeparatorsReadsAsTheTextThatItSpells) {
  start();
  encoder_->may_end = true;
  const llm::Prompt prompt = photo();
  std::vector<TokenId> ids = prompt.ids();
  std::ranges::copy(SpellingEncoder::kSpelt, ids.begin() + prompt.transcript.media.at(0).first);
  const Answer wanted = ask(llm::ids_prompt(*model_, ids), "bob").get();
  ASSERT_FALSE(wanted.logits.empty());
  EXPECT_EQ(ask(prompt).get().logits, wanted.logits);
}

TEST_F(BesideDecoding, ProgressComesInOrderOnOneThread) {
  start();
  std::vector<int64_t> steps;
  std::vector<std::thread::id> threads;
  std::future<Answer> seen = begin_photo({.on_progress = [&](const Progress& now) {
    threads.push_back(std::this_thread::get_id());
    if (now.task == "Spelling") steps.push_back(now.done);
  }});
  encoder_->may_end = true;
  seen.wait();
  EXPECT_EQ(steps, (std::vector<int64_t>{0, 1}));
  EXPECT_EQ(threads, std::vector(threads.size(), threads.at(0)));
}

TEST_F(BesideDecoding, CancellingStopsTheEncoder) {
  start();
  std::future<Answer> seen = begin_photo({.cancel = &token_});
  token_.cancel();
  EXPECT_EQ(seen.get().reply.finish_reason, llm::FinishReason::kCancelled);
  EXPECT_EQ(ask(text()).get().reply.ids.size(), 8U);
}

TEST_F(BesideDecoding, TheSchedulersEndStopsTheEncoder) {
  start();
  std::future<Answer> seen = begin_photo();
  scheduler_.reset();
  EXPECT_EQ(seen.get().reply.finish_reason, llm::FinishReason::kCancelled);
}

TEST_F(BesideDecoding, AFailedEncodingEndsOnlyItsOwnReply) {
  start();
  std::future<Answer> seen = begin_photo();
  std::future<Answer> other = ask(text());
  encoder_->fails = true;
  encoder_->may_end = true;
  EXPECT_EQ(seen.get().error, "the tower fell");
  EXPECT_EQ(other.get().reply.ids.size(), 8U);
}

TEST_F(BesideDecoding, ARealTowerAndAStreamGiveWhatEachDoesAlone) {
  start(/*real_tower=*/true);
  const Answer photo_alone = ask(photo(), "ann").get();
  const Answer text_alone = ask(text(), "ann").get();
  ASSERT_FALSE(photo_alone.logits.empty());
  std::future<Answer> seen = ask(photo(), "bob");
  do {
    EXPECT_EQ(ask(text(), "bob").get().logits, text_alone.logits);
  } while (seen.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
  EXPECT_EQ(seen.get().logits, photo_alone.logits);
}

}  // namespace
}  // namespace minnow::vision
