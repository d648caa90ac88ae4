#include "llm/reply_writer.h"

#include <algorithm>

#include "text/output/channel_splitter.h"
#include "text/output/reasoning_splitter.h"

namespace minnow::llm {
namespace {

std::unique_ptr<text::ReplySplitter> splitter_for(const Prompt& prompt, bool may_call) {
  const text::ReasoningForm& form = *prompt.form.reasoning;
  if (form.has_channels()) {
    return std::make_unique<text::ChannelSplitter>(!prompt.starts_turn, may_call);
  }
  if (!prompt.starts_turn && !prompt.starts_in_reasoning) return nullptr;
  auto splitter = std::make_unique<text::ReasoningSplitter>(prompt.starts_in_reasoning, form);
  if (prompt.starts_in_reasoning && !text::opens_reasoning(prompt.text, form)) {
    splitter->resume_reasoning();
  }
  return splitter;
}

}  // namespace

std::string_view name_of(FinishReason reason) {
  constexpr std::string_view kNames[] = {"stop", "length", "cancelled"};
  return kNames[static_cast<int>(reason)];
}

ReplyWriter::ReplyWriter(const text::Tokenizer& tokenizer, const Prompt& prompt,
                         const ReplyOptions& options)
    : decoder_(tokenizer, {.starts_text = prompt.starts_turn}),
      form_(prompt.form),
      may_call_(options.may_call),
      splitter_(splitter_for(prompt, options.may_call)),
      stop_filter_(options.stop),
      stop_ids_(options.stop_ids),
      on_delta_(options.on_delta) {
  if (!options.ignore_eos) {
    stop_ids_.insert(stop_ids_.end(), tokenizer.stop_ids().begin(), tokenizer.stop_ids().end());
  }
  reply_.stats.prompt_tokens = prompt.transcript.size();
}

void ReplyWriter::reserve(int64_t tokens) {
  constexpr int64_t kBytesPerToken = 8;
  reply_.ids.reserve(reply_.ids.size() + tokens);
  for (std::string* text : {&reply_.reasoning, &reply_.text}) {
    text->reserve(text->size() + tokens * kBytesPerToken);
  }
}

bool ReplyWriter::push(TokenId token, std::span<const float> logits) {
  reply_.ids.push_back(token);
  if (in_reasoning()) ++reply_.stats.reasoning_tokens;
  const bool is_stop = std::ranges::find(stop_ids_, token) != stop_ids_.end();
  deliver(token, is_stop ? text::SplitText() : read(token), logits);
  return !is_stop && !stop_filter_.matched();
}

void ReplyWriter::finish(FinishReason reason) {
  text::SplitText rest = route(decoder_.finish());
  if (splitter_) {
    const text::SplitText held = splitter_->finish();
    rest.reasoning += held.reasoning;
    rest.answer += stop_filter_.push(held.answer);
  }
  rest.answer += stop_filter_.finish();
  reply_.stop_string = stop_filter_.matched();
  reply_.finish_reason = reply_.stop_string ? FinishReason::kStop : reason;
  if (!rest.reasoning.empty() || !rest.answer.empty()) deliver(std::nullopt, rest, {});
}

text::SplitText ReplyWriter::read(TokenId token) {
  const text::ReplyForm::Tag* tag = form_.find_tag(token);
  if (tag == nullptr || tag->is_of_calls || !splitter_) {
    return route(decoder_.push(token, /*shown=*/tag != nullptr && tag->is_of_calls && may_call_));
  }
  text::SplitText text = route(decoder_.finish());
  const text::SplitText framed = splitter_->push_tag(tag->text);
  text.reasoning += framed.reasoning;
  text.answer += stop_filter_.push(framed.answer);
  return text;
}

text::SplitText ReplyWriter::route(std::string piece) {
  text::SplitText text = splitter_ ? splitter_->push(piece) : text::SplitText{{}, std::move(piece)};
  text.answer = stop_filter_.push(text.answer);
  return text;
}

void ReplyWriter::deliver(std::optional<TokenId> token, const text::SplitText& text,
                          std::span<const float> logits) {
  reply_.reasoning += text.reasoning;
  reply_.text += text.answer;
  if (on_delta_) on_delta_({token, text.reasoning, text.answer, logits});
}

}  // namespace minnow::llm
