#include "engine/chat_model.h"

#include <algorithm>
#include <utility>

#include "base/os/process.h"
#include "engine/drafting.h"
#include "engine/unavailable.h"

namespace minnow::engine {
namespace {

void check_request(const llm::Model& model, const ChatRequest& request) {
  MINNOW_ASSERT(request.choices >= 1);
  request.sampling.validate();
  const int64_t vocabulary = model.architecture().vocabulary;
  for (const auto& [id, bias] : request.sampling.logit_bias) {
    if (id < vocabulary) continue;
    throw Error(ErrorCode::kInvalidArgument,
                "logit_bias has the token {}, but the vocabulary has only {}", id, vocabulary);
  }
  if (const int wanted = request.logprobs.value_or(0); wanted < 0 || wanted > kMaxAlternatives) {
    throw Error(ErrorCode::kInvalidArgument, "logprobs can have 0 to {} alternatives, not {}",
                kMaxAlternatives, wanted);
  }
}

/// They go after any BOS, which is not repeated.
void put_before(llm::Prompt& prompt, const llm::Model& model, std::span<const llm::TokenId> ids) {
  model.check_tokens(ids);
  const auto shared_start = [bos = model.tokenizer().prefix_ids()](const auto& text) {
    return std::ranges::mismatch(bos, text).in1 - bos.begin();
  };
  ids = ids.subspan(shared_start(ids));
  std::vector<llm::TokenId>& all = prompt.transcript.ids;
  all.insert(all.begin() + shared_start(all), ids.begin(), ids.end());
  const auto added = static_cast<int64_t>(ids.size());
  for (llm::MediaSpan& span : prompt.transcript.media) span.first += added;
  for (int64_t& point : prompt.branch_points) point += added;
  prompt.turn_end += added;
}

/// It uses up the request's messages.
llm::Prompt render_messages(const llm::Model& model, const OutputPlan& plan, ChatRequest& request) {
  Messages messages = std::get<Messages>(std::move(request.input));
  try {
    if (!request.picture_decoder) request.picture_decoder = std::make_shared<PictureDecoder>();
    llm::Chat chat{.messages = &messages.json,
                   .context = &request.template_variables,
                   .thinking = request.thinking,
                   .continue_final_message = request.continue_final_message};
    chat.tools = plan.adapt(messages.json);
    chat.images =
        request.picture_decoder->decode(model, std::move(messages.pictures), request.limits.pixels);
    llm::Prompt prompt = llm::chat_prompt(model, chat);
    put_before(prompt, model, request.earlier_ids);
    return prompt;
  } catch (const Error& error) {
    if (messages.source.empty() || error.code() != ErrorCode::kInvalidArgument) throw;
    throw error.within(messages.source);
  }
}

/// One that does not fit the context is refused before the next is encoded.
std::vector<llm::Prompt> make_prompts(const llm::Model& model, const OutputPlan& plan,
                                      ChatRequest& request) {
  std::vector<llm::Prompt> prompts;
  const auto add = [&](llm::Prompt prompt) {
    llm::check_fits(model, prompt);
    prompts.push_back(std::move(prompt));
  };
  if (const auto* raw_prompts = std::get_if<RawPrompts>(&request.input)) {
    for (const RawPrompt& raw : *raw_prompts) {
      const auto* text = std::get_if<std::string>(&raw);
      add(text != nullptr ? llm::raw_prompt(model, *text)
                          : llm::ids_prompt(model, std::get<1>(raw)));
    }
  } else {
    add(render_messages(model, plan, request));
  }
  return prompts;
}

void check_score_count(const llm::Model& model, std::span<const llm::Prompt> prompts,
                       const ChatRequest& request) {
  if (!request.logprobs) return;
  const int64_t wanted = request.max_tokens.value_or(model.settings().max_tokens);
  int64_t scores = 0;
  for (const llm::Prompt& prompt : prompts) {
    const int64_t room = model.context() - prompt.transcript.size();
    scores += std::clamp<int64_t>(wanted, 0, room) * request.choices * (*request.logprobs + 1);
  }
  if (scores <= request.limits.scores) return;
  throw Error(ErrorCode::kInvalidArgument,
              "logprobs could come to {} values, and the limit is {}; ask for fewer tokens, "
              "choices or alternatives",
              scores, request.limits.scores);
}

/// For one of the choices of a prompt.
llm::ReplyOptions reply_options(const ChatRequest& request, int choice) {
  llm::ReplyOptions options{.sampling = request.sampling,
                            .max_tokens = request.max_tokens,
                            .ignore_eos = request.ignore_eos,
                            .stop = request.stop,
                            .stop_ids = request.stop_ids,
                            .thinking_budget = request.thinking_budget,
                            .cache_scope = request.cache_scope};
  if (options.sampling.seed) *options.sampling.seed += choice;
  return options;
}

/// The template of a model with channels has no switch, so its reasoning is closed as it opens.
bool must_not_reason(const llm::Model& model, const ChatRequest& request,
                     const llm::Prompt& prompt) {
  const std::optional<bool> thinks =
      request.thinking ? request.thinking : model.settings().thinking;
  return thinks == false && prompt.form.reasoning->has_channels();
}

}  // namespace

ChatModel::ChatModel(const std::shared_ptr<const llm::Model>& model, ChatModelOptions options,
                     const Monitor& monitor)
    : process_(os::process_id()),
      scheduler_(model, make_drafter(model, options.name, options.offline, monitor),
                 std::move(options.scheduling),
                 options.counters != nullptr ? *options.counters : own_counters_) {}

ReplyStream ChatModel::start(ChatRequest request, Monitor monitor) {
  if (os::process_id() != process_) {
    throw Error(ErrorCode::kUnsupported,
                "the model was loaded before a fork, which threads do not survive; load it in the "
                "process that uses it");
  }
  check_request(model(), request);
  const OutputPlan plan = planner_.plan(model(), request.output, request.cache_scope);
  std::vector<llm::Prompt> prompts = make_prompts(model(), plan, request);
  check_score_count(model(), prompts, request);

  ReplyStream stream(std::move(monitor));
  std::vector<Job> jobs;
  for (llm::Prompt& prompt : prompts) {
    for (int choice = 0; choice < request.choices; ++choice) {
      Job& job = jobs.emplace_back(Job{prompt, reply_options(request, choice)});
      if (must_not_reason(model(), request, prompt)) job.options.thinking_budget = 0;
      plan.constrain(job.options, prompt);
      stream.connect(job, request, model().tokenizer(), plan.make_parser());
      if (request.adjust_job) request.adjust_job(model(), job);
    }
    stream.prompts_.push_back({std::move(prompt.text), prompt.ids()});
  }
  if (!scheduler_.submit(std::move(jobs))) {
    throw Unavailable(Unavailable::Cause::kQueueFull, "the queue is full");
  }
  return stream;
}

int64_t ChatModel::count_tokens(ChatRequest request) const {
  const OutputPlan plan = planner_.plan(model(), request.output, request.cache_scope);
  return render_messages(model(), plan, request).transcript.size();
}

}  // namespace minnow::engine
