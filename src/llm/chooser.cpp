#include "llm/chooser.h"

#include <algorithm>

namespace minnow::llm {
namespace {

bool may_open_reasoning(const Prompt& prompt) {
  const std::string_view text = prompt.text;
  return prompt.starts_turn && !prompt.starts_in_reasoning &&
         !text.substr(0, text.find_last_not_of(" \n") + 1).ends_with(prompt.form.reasoning->close);
}

/// Empty if reasoning opens with a tag that is no token, and so cannot be told from an answer.
std::vector<TokenId> opening_tokens(const text::Tokenizer& tokenizer,
                                    const text::ReasoningForm& form) {
  if (form.has_channels()) return tokenizer.encode(form.open);
  if (!form.label.empty()) return tokenizer.encode(fmt::format("{}{}", form.open, form.label));
  const std::optional<TokenId> tag = tokenizer.find(form.open);
  return tag ? std::vector{*tag} : std::vector<TokenId>();
}

// Where a constraint or a call decides the next channel, the model names it.
std::string closing_text(const text::ReasoningForm& form, const ReplyOptions& options) {
  return fmt::format("{}{}{}{}", form.before_close, form.close, form.gap,
                     options.constraint || options.may_call ? std::string_view() : form.answer);
}

// Of a reply's `limit` tokens: a quarter, but half of a small limit.
int64_t room_for_answer(int64_t limit) {
  constexpr int64_t kShortAnswer = 512;
  return std::max(limit / 4, std::min(limit / 2, kShortAnswer));
}

}  // namespace

Chooser::Chooser(const Model& model, const Prompt& prompt, const ReplyOptions& options)
    : tokenizer_(model.tokenizer()),
      form_(*prompt.form.reasoning),
      sampler_(model.settings().sampling.with(options.sampling), model.architecture().vocabulary,
               prompt.transcript.size()),
      forced_(options.forced_ids),
      closing_(tokenizer_.encode(closing_text(form_, options))),
      thinking_budget_(options.thinking_budget),
      constraint_(options.constraint),
      may_call_(options.may_call) {
  model.check_tokens(options.forced_ids);
  model.check_tokens(options.stop_ids);
  if (thinking_budget_.value_or(0) < 0) {
    throw Error(ErrorCode::kInvalidArgument, "the thinking budget must be 0 or more, not {}",
                *thinking_budget_);
  }
  if (constraint_ || form_.has_channels()) opening_ = opening_tokens(tokenizer_, form_);
  if (constraint_ && may_open_reasoning(prompt) && !opening_.empty()) {
    insert(form_.channel);
    opener_ = opening_[0];
  }
}

std::optional<TokenId> Chooser::next(const Scores& scores, std::span<const TokenId> history,
                                     const ReplyWriter& writer, int64_t tokens_left) {
  std::optional<TokenId> token;
  if (const size_t index = writer.reply().ids.size(); index < forced_.size()) {
    token = forced_[index];
  } else {
    if (inserted_.empty()) steer(writer, tokens_left);
    if (inserted_.empty()) token = sample(scores, history, writer);
  }
  was_reasoning_ = writer.in_reasoning();
  if (!inserted_.empty()) {
    token = inserted_.front();
    inserted_.pop_front();
    return token;
  }
  if (token && token == opener_) {
    inserted_.assign(opening_.begin() + 1, opening_.end());
  } else if (constraint_ && token && !writer.in_reasoning()) {
    constraint_->advance(*token);
  }
  opener_.reset();
  return token;
}

void Chooser::steer(const ReplyWriter& writer, int64_t tokens_left) {
  if (writer.in_reasoning()) {
    if (must_stop_reasoning(writer.reply(), tokens_left)) close_reasoning();
  } else if (constraint_ && was_reasoning_ && writer.reply().text.empty()) {
    insert(form_.gap);  // The constraint would forbid it, and the model expects it.
  }
}

bool Chooser::must_stop_reasoning(const Reply& reply, int64_t tokens_left) {
  const int64_t used = reply.stats.reasoning_tokens;
  if (thinking_budget_ && used >= *thinking_budget_) return true;
  const int64_t left_for_answer = tokens_left - std::ssize(closing_);
  if (left_for_answer <= 0) return false;  // Closing would not bring an answer either.
  // A budget says how the tokens are to be shared, unless it leaves the answer none.
  const bool budget_decides = thinking_budget_ && *thinking_budget_ - used < left_for_answer;
  const int64_t limit = std::ssize(reply.ids) + tokens_left;
  return (!budget_decides && left_for_answer <= room_for_answer(limit)) ||
         loop_detector_.loops(reply.ids);
}

void Chooser::close_reasoning() {
  inserted_.assign(closing_.begin(), closing_.end());
  must_begin_answer_ = true;
  if (form_.has_channels()) return;  // Their tags frame the answer too.
  for (const std::string_view tag : {form_.open, form_.close}) {
    if (const std::optional<TokenId> token = tokenizer_.find(tag)) banned_tags_.push_back(*token);
  }
}

// If the model ends its turn while it is reasoning, the closing is queued in that token's place.
std::optional<TokenId> Chooser::sample(const Scores& scores, std::span<const TokenId> history,
                                       const ReplyWriter& writer) {
  Sampler::Mask rule_out;
  if (constraint_ || must_begin_answer_ || !banned_tags_.empty()) {
    rule_out = [&](std::span<float> all) { mask(all, writer); };
  }
  std::optional<TokenId> token;
  if (!rule_out && sampler_.is_greedy()) token = scores.best_token();
  if (!token) token = sampler_.choose(scores.logits(), history, rule_out);
  must_begin_answer_ = false;
  if (token && writer.in_reasoning() && std::ranges::count(writer.stop_ids(), *token) > 0 &&
      std::ranges::count(tokenizer_.stop_ids(), *token) > 0) {
    close_reasoning();
  }
  return token;
}

void Chooser::insert(std::string_view text) {
  if (text.empty()) return;
  for (const TokenId token : tokenizer_.encode(text)) inserted_.push_back(token);
}

void Chooser::mask(std::span<float> logits, const ReplyWriter& writer) const {
  for (const TokenId tag : banned_tags_) logits[tag] = kBanned;
  // The reply may not end before it has an answer.
  if (must_begin_answer_ || writer.in_reasoning()) {
    for (const TokenId stop : writer.stop_ids()) logits[stop] = kBanned;
  }
  const bool names_channel = form_.has_channels() && must_begin_answer_ && may_call_;
  if (names_channel) logits[opening_[0]] = kBanned;
  if (!constraint_ || writer.in_reasoning()) return;
  const float of_opener = opener_ ? logits[*opener_] : 0;
  constraint_->mask(logits);
  if (opener_) logits[*opener_] = of_opener;
}

}  // namespace minnow::llm
