#include "server/answer.h"

#include <algorithm>
#include <memory>

#include "engine/messages.h"
#include "server/history.h"
#include "server/mailbox.h"

namespace minnow::server {
namespace {

// Of all of a request's pictures, which stay decoded while it waits: ten photos from a phone.
constexpr int64_t kMaxRequestPixels = int64_t{1} << 27;
// Of all of its choices. Each takes some 600 bytes while the answer is written.
constexpr int64_t kMaxScores = int64_t{1} << 20;

/// From the scheduler's thread: a token, or the end of a reply.
struct Letter {
  int choice = 0;
  std::string reasoning;
  std::string text;
  std::optional<ScoredToken> score;
  std::optional<llm::Reply> reply;
  std::exception_ptr failure;
};

/// Jobs hold on to it, since they may outlast the request.
struct Link {
  Mailbox<Letter> mailbox;
  CancelToken cancel;
};

engine::OutputPlan plan_output(const LoadedModel& loaded, const TextRequest& request) {
  const Json tools = request.tools.functions();
  return loaded.planner.plan(*loaded.scheduler.model(), {.schema = &request.schema,
                                                         .tools = &tools,
                                                         .tool_choice = request.tool_choice,
                                                         .tool_name = request.tool_name,
                                                         .parallel_calls = request.parallel_calls,
                                                         .allowed_tools = request.allowed_tools,
                                                         .cache_scope = request.reply.cache_scope});
}

llm::Prompt make_chat_prompt(const llm::Model& model, const engine::OutputPlan& plan,
                             TextRequest& request) {
  drop_billing_lines(request.messages);
  drop_unseen_pictures(request.messages, model.facts().sees_images);
  return engine::PromptMaker(kMaxRequestPixels)
      .make(model, plan, std::move(request.messages),
            {.context = &request.template_variables,
             .thinking = request.thinking,
             .continue_final_message = request.continue_final_message});
}

/// One that does not fit the context is refused before the next is encoded.
std::vector<llm::Prompt> make_prompts(const llm::Model& model, const engine::OutputPlan& plan,
                                      TextRequest& request) {
  std::vector<llm::Prompt> prompts;
  const auto add = [&](llm::Prompt prompt) {
    llm::check_fits(model, prompt);
    prompts.push_back(std::move(prompt));
  };
  if (request.prompts.empty()) add(make_chat_prompt(model, plan, request));
  for (const RawPrompt& raw : request.prompts) {
    const auto* text = std::get_if<std::string>(&raw);
    add(text != nullptr ? llm::raw_prompt(model, *text) : llm::ids_prompt(model, std::get<1>(raw)));
  }
  return prompts;
}

engine::Job make_job(const llm::Model& model, llm::Prompt prompt, const TextRequest& request,
                     int choice, const std::shared_ptr<Link>& link) {
  engine::Job job{std::move(prompt), request.reply, {.cancel = &link->cancel}};
  if (auto& seed = job.options.sampling.seed) *seed += choice % request.choices;
  job.options.on_delta = [link, choice, tokenizer = model.tokenizer(), logprobs = request.logprobs,
                          ends = !request.reply.ignore_eos](const llm::Delta& delta) {
    Letter letter{choice, std::string(delta.reasoning), std::string(delta.text)};
    const bool is_end = ends && std::ranges::count(tokenizer.stop_ids(), delta.token) > 0;
    if (logprobs && delta.token && !is_end) {
      letter.score = score_token(tokenizer, *delta.token, delta.logits, *logprobs);
    }
    link->mailbox.post(std::move(letter));
  };
  job.on_done = [link, choice](llm::Reply reply, const std::exception_ptr& failure) {
    link->mailbox.post({.choice = choice, .reply = std::move(reply), .failure = failure});
  };
  return job;
}

double per_second(int64_t tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

/// Builds an Answer from letters, and tells a stream of each change.
class Assembler {
 public:
  /// `stream` may be null.
  Assembler(Answer& answer, const engine::OutputPlan& plan, int choices_per_prompt,
            AnswerFormat* stream)
      : answer_(answer),
        choices_per_prompt_(choices_per_prompt),
        stream_(stream),
        unfinished_(answer.choices.size()) {
    for (size_t i = 0; i < unfinished_; ++i) parsers_.push_back(plan.make_parser());
  }

  [[nodiscard]] bool complete() const { return unfinished_ == 0; }

  void take(Letter& letter) {
    if (letter.failure) std::rethrow_exception(letter.failure);
    Choice& choice = answer_.choices[letter.choice];
    if (letter.reply) return end(choice, *letter.reply);
    if (letter.score) choice.scores.push_back(std::move(*letter.score));
    if (!letter.reasoning.empty()) add(choice, Block::Kind::kReasoning, letter.reasoning);
    add(choice, parsers_[choice.index].push(letter.text));
  }

 private:
  static Scores unplaced_scores(const Choice& choice) {
    if (choice.blocks.empty()) return choice.scores;
    const Block& last = choice.blocks.back();
    return Scores(choice.scores).subspan(last.first_score + last.score_count);
  }

  void add(Choice& choice, const text::ParsedText& parsed) {
    if (!parsed.content.empty()) add(choice, Block::Kind::kText, parsed.content);
    for (const text::ToolCall& call : parsed.calls) {
      add(choice, Block::Kind::kCall, call.arguments, call.name);
    }
  }

  void add(Choice& choice, Block::Kind kind, std::string_view text, std::string name = {}) {
    const Scores scores = unplaced_scores(choice);
    if (choice.blocks.empty() || choice.blocks.back().kind != kind || kind == Block::Kind::kCall) {
      if (stream_ != nullptr && !choice.blocks.empty()) stream_->close_block(answer_, choice);
      choice.blocks.push_back({.kind = kind,
                               .id = random_id(""),
                               .name = std::move(name),
                               .first_score = choice.scores.size() - scores.size()});
      if (stream_ != nullptr) stream_->open_block(answer_, choice);
    }
    choice.blocks.back().text += text;
    choice.blocks.back().score_count += scores.size();
    if (stream_ != nullptr) stream_->extend_block(answer_, choice, text, scores);
  }

  void end(Choice& choice, const llm::Reply& reply) {
    if (reply.finish_reason == llm::FinishReason::kCancelled) throw shutting_down();
    const bool cut_short = reply.finish_reason != llm::FinishReason::kStop;
    add(choice, parsers_[choice.index].finish(cut_short));
    if (choice.count(Block::Kind::kReasoning) == std::ssize(choice.blocks)) {
      add(choice, Block::Kind::kText, "");
    }
    choice.stop_string = reply.stop_string.value_or("");
    choice.ending = cut_short                              ? Ending::kLength
                    : choice.count(Block::Kind::kCall) > 0 ? Ending::kToolCalls
                    : reply.stop_string                    ? Ending::kStopString
                                                           : Ending::kEndToken;
    count(choice, reply);
    if (stream_ == nullptr) return;
    stream_->close_block(answer_, choice);
    stream_->end_choice(answer_, choice, unplaced_scores(choice));
  }

  void count(const Choice& choice, const llm::Reply& reply) {
    const llm::ReplyStats& stats = reply.stats;
    Usage& usage = answer_.usage;
    if (choice.index % choices_per_prompt_ == 0) usage.cached += stats.cached_tokens;
    usage.generated += std::ssize(reply.ids);
    usage.reasoning += stats.reasoning_tokens;
    total_.drafted += stats.drafted;
    total_.accepted += stats.accepted;
    total_.prefill_seconds = std::max(total_.prefill_seconds, stats.prefill_seconds);
    total_.decode_seconds = std::max(total_.decode_seconds, stats.decode_seconds);
    if (--unfinished_ > 0) return;
    // A reply's first token comes with its prefill.
    const int64_t decoded = usage.generated - std::ssize(answer_.choices);
    answer_.speed = {
        {"prefill_s", total_.prefill_seconds},
        {"decode_s", total_.decode_seconds},
        {"prefill_tok_s", per_second(usage.prompt - usage.cached, total_.prefill_seconds)},
        {"decode_tok_s", per_second(decoded, total_.decode_seconds)},
        {"drafted", total_.drafted},
        {"accepted", total_.accepted}};
  }

  Answer& answer_;
  int choices_per_prompt_;
  AnswerFormat* stream_;
  size_t unfinished_;
  std::vector<text::ToolCallParser> parsers_;
  llm::ReplyStats total_;
};

void check_score_count(const llm::Model& model, std::span<const llm::Prompt> prompts,
                       const TextRequest& request) {
  if (!request.logprobs) return;
  const int64_t wanted = request.reply.max_tokens.value_or(model.settings().max_tokens);
  int64_t scores = 0;
  for (const llm::Prompt& prompt : prompts) {
    const int64_t tokens = std::min(wanted, model.context() - prompt.transcript.size());
    scores += tokens * request.choices * (*request.logprobs + 1);
  }
  if (scores <= kMaxScores) return;
  throw Error(ErrorCode::kInvalidArgument,
              "logprobs could come to {} values, and the limit is {}; ask for fewer tokens, "
              "choices or alternatives",
              scores, kMaxScores);
}

/// Queues a job for each choice, and returns the answer's outline.
Answer submit(Call& call, const Field& body, TextRequest& request, engine::Scheduler& scheduler,
              const engine::OutputPlan& plan, const std::shared_ptr<Link>& link) {
  const ServerOptions& options = call.service.options;
  const llm::Model& model = *scheduler.model();
  for (const auto& [id, by] : request.reply.sampling.logit_bias) {
    if (id < model.architecture().vocabulary) continue;
    body["logit_bias"].refuse(fmt::format("has the token {}, but the vocabulary has only {}", id,
                                          model.architecture().vocabulary));
  }
  Answer outline{.id = random_id(""), .created = unix_seconds()};
  std::vector<engine::Job> jobs;
  const std::vector<llm::Prompt> prompts = make_prompts(model, plan, request);
  check_score_count(model, prompts, request);
  for (const llm::Prompt& prompt : prompts) {
    outline.usage.prompt += prompt.transcript.size();
    if (!request.prompts.empty()) outline.prompts.push_back(prompt.text);
    for (int i = 0; i < request.choices; ++i) {
      const auto index = static_cast<int>(jobs.size());
      engine::Job& job = jobs.emplace_back(make_job(model, prompt, request, index, link));
      job.monitor.on_warning = options.warn;
      plan.constrain(job.options, prompt.answer_start);
      if (options.adjust_job) options.adjust_job(*body.json(), model, job);
      outline.choices.push_back({.index = index});
    }
  }
  call.exchange.check_wanted();
  if (!scheduler.submit(std::move(jobs))) throw too_busy("the queue is full");
  return outline;
}

Json score_json(const TokenScore& score) {
  return {{"token", spelling(score)},
          {"logprob", score.logprob},
          {"bytes", std::vector<uint8_t>(score.bytes.begin(), score.bytes.end())}};
}

}  // namespace

std::string Choice::joined(Block::Kind kind) const {
  std::string text;
  for (const Block& block : blocks) {
    if (block.kind == kind) text += block.text;
  }
  return text;
}

int64_t Choice::count(Block::Kind kind) const {
  return std::ranges::count(blocks, kind, &Block::kind);
}

void answer(Call& call, const Field& body, TextRequest& request, AnswerFormat& format) {
  request.reply.cache_scope = call.read_cache_scope();
  call.check_unread(request.tools.skipped());
  ServedModel& served = call.service.models.find(request.model, ModelKind::kChat);
  call.summary = served.id;
  const ModelPool::Lease loaded = call.acquire(served);
  const engine::OutputPlan plan = plan_output(*loaded, request);
  const auto link = std::make_shared<Link>();
  const CancelOnExit cancel(link->cancel);
  Answer result = submit(call, body, request, loaded->scheduler, plan, link);
  result.model = served.id;
  call.release_body();

  if (request.stream) {
    call.start_stream();
    format.begin(result);
  }
  Assembler assembler(result, plan, request.choices, request.stream ? &format : nullptr);
  for (bool first = true; !assembler.complete();) {
    call.keep_up([&] { format.keep_alive(result); });
    for (Letter& letter : link->mailbox.collect()) {
      if (std::exchange(first, false)) call.service.metrics.time_first_token(call.clock.seconds());
      assembler.take(letter);
    }
  }
  const Usage& usage = result.usage;
  call.summary += fmt::format(", {} tokens in ({} cached), {} out", usage.prompt, usage.cached,
                              usage.generated);
  if (!request.stream) return call.respond(format.whole(result));
  format.end(result);
  call.flush();
}

int64_t count_prompt_tokens(Call& call, TextRequest& request) {
  request.reply.cache_scope = call.read_cache_scope();
  call.check_unread(request.tools.skipped());
  ModelPool& models = call.service.models;
  const ModelPool::Lease loaded = call.acquire(models.find(request.model, ModelKind::kChat));
  const engine::OutputPlan plan = plan_output(*loaded, request);
  return make_chat_prompt(*loaded->scheduler.model(), plan, request).transcript.size();
}

Json scores_json(Scores scores) {
  Json list = Json::array();
  for (const ScoredToken& token : scores) {
    Json entry = score_json(token.chosen);
    Json& likeliest = entry["top_logprobs"] = Json::array();
    for (const TokenScore& other : token.likeliest) likeliest.push_back(score_json(other));
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace minnow::server
