#include "llm/chooser.h"

#include <limits>

namespace minnow::llm {
namespace {

constexpr std::string_view kAnswerGap = "\n\n";  // What models write between reasoning and answer.

bool may_open_reasoning(const Prompt& prompt) {
  const std::string_view text = prompt.text;
  return prompt.starts_turn && !prompt.starts_in_reasoning &&
         !text.substr(0, text.find_last_not_of(" \n") + 1).ends_with(text::kThinkClose);
}

}  // namespace

Chooser::Chooser(const Model& model, const Prompt& prompt, const ReplyOptions& options)
    : tokenizer_(model.tokenizer()),
      sampler_(model.settings().sampling.with(options.sampling), model.architecture().vocabulary),
      forced_(options.forced_ids),
      thinking_budget_(options.thinking_budget),
      constraint_(options.constraint) {
  model.check_tokens(options.forced_ids);
  model.check_tokens(options.stop_ids);
  if (thinking_budget_.value_or(0) < 0) {
    throw Error(ErrorCode::kInvalidArgument, "the thinking budget must be 0 or more, not {}",
                *thinking_budget_);
  }
  if (constraint_ && may_open_reasoning(prompt)) opener_ = tokenizer_.find(text::kThinkOpen);
}

std::optional<TokenId> Chooser::next(std::span<const float> logits,
                                     std::span<const TokenId> history, const ReplyWriter& writer) {
  steer(writer);
  std::optional<TokenId> token;
  if (const size_t index = writer.reply().ids.size(); index < forced_.size()) {
    token = forced_[index];
    inserted_.clear();
  } else if (!inserted_.empty()) {
    token = inserted_.front();
    inserted_.pop_front();
    return token;
  } else if (constraint_) {
    token = sampler_.choose(logits, history, [&](std::span<float> all) { mask(all, writer); });
  } else {
    token = sampler_.choose(logits, history);
  }
  if (constraint_ && token && token != opener_ && !writer.in_reasoning())
    constraint_->advance(*token);
  opener_.reset();
  return token;
}

void Chooser::steer(const ReplyWriter& writer) {
  const Reply& reply = writer.reply();
  const bool reasoning = writer.in_reasoning();
  if (reasoning && thinking_budget_ && reply.stats.reasoning_tokens >= *thinking_budget_ &&
      inserted_.empty()) {
    insert(fmt::format("\n{}{}", text::kThinkClose, kAnswerGap));
  } else if (constraint_ && was_reasoning_ && !reasoning && inserted_.empty() &&
             reply.text.empty()) {
    insert(kAnswerGap);  // The constraint would forbid it, and the model expects it.
  }
  was_reasoning_ = reasoning;
}

void Chooser::insert(std::string_view text) {
  for (const TokenId token : tokenizer_.encode(text)) inserted_.push_back(token);
}

void Chooser::mask(std::span<float> logits, const ReplyWriter& writer) const {
  // The reply may not end before it has the answer that was asked for.
  if (writer.in_reasoning()) {
    for (const TokenId stop : writer.stop_ids())
      logits[stop] = -std::numeric_limits<float>::infinity();
    return;
  }
  const float of_opener = opener_ ? logits[*opener_] : 0;
  constraint_->mask(logits);
  if (opener_) logits[*opener_] = of_opener;
}

}  // namespace minnow::llm
