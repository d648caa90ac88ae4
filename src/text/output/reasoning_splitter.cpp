#include "text/output/reasoning_splitter.h"

#include <utility>

#include "base/ascii.h"

namespace minnow::text {
namespace {

/// The length of the longest end of `text` that more text could turn into `tag`.
size_t unfinished_tag(std::string_view text, std::string_view tag) {
  while (!text.ends_with(tag)) tag.remove_suffix(1);
  return tag.size();
}

}  // namespace

bool opens_reasoning(std::string_view prompt, const ReasoningForm& form) {
  prompt = trimmed_end(prompt);
  return prompt.ends_with(form.label) &&
         prompt.substr(0, prompt.size() - form.label.size()).ends_with(form.open);
}

ReasoningSplitter::ReasoningSplitter(bool starts_in_reasoning, const ReasoningForm& form)
    : form_(&form), state_(starts_in_reasoning ? State::kReasoningStart : State::kUndecided) {}

SplitText ReasoningSplitter::push(std::string_view text) {
  held_ += text;
  SplitText out;
  while (advance(out)) {
  }
  return out;
}

SplitText ReasoningSplitter::push_tag(std::string_view tag) {
  const bool may_open = (state_ == State::kUndecided || state_ == State::kReasoningStart) &&
                        trimmed_start(held_).empty();
  const bool may_close = state_ == State::kLabel || in_reasoning();
  return (tag == form_->open ? may_open : may_close) ? push(tag) : SplitText();
}

SplitText ReasoningSplitter::finish() {
  SplitText out;
  if (in_reasoning()) {
    out.reasoning = trimmed_end(held_);
  } else if (state_ != State::kLabel) {
    out.answer = held_;
  }
  held_.clear();
  return out;
}

bool ReasoningSplitter::advance(SplitText& out) {
  switch (state_) {
    case State::kUndecided:
    case State::kReasoningStart: return find_opening();
    case State::kLabel: return skip_label();
    case State::kReasoning: return find_closing(out.reasoning);
    case State::kAnswerStart:
      held_.erase(0, held_.size() - trimmed_start(held_).size());
      if (!held_.empty()) state_ = State::kAnswer;
      return !held_.empty();
    case State::kAnswer: out.answer += std::exchange(held_, {}); break;
  }
  return false;
}

// Some models write the opening tag again after a prompt that ends with it.
bool ReasoningSplitter::find_opening() {
  if (state_ == State::kReasoningStart) held_.erase(0, held_.size() - trimmed_start(held_).size());
  const std::string_view start = trimmed_start(held_);
  if (start.starts_with(form_->open)) {
    held_.erase(0, held_.size() - start.size() + form_->open.size());
    state_ = State::kLabel;
    return true;
  }
  if (form_->open.starts_with(start)) return false;
  state_ = state_ == State::kUndecided ? State::kAnswer : State::kReasoning;
  return true;
}

bool ReasoningSplitter::skip_label() {
  if (held_.starts_with(form_->label)) {
    held_.erase(0, form_->label.size());
  } else if (form_->label.starts_with(held_)) {
    return false;
  }
  state_ = State::kReasoningStart;
  return true;
}

bool ReasoningSplitter::find_closing(std::string& reasoning) {
  const std::string_view held = held_;
  const size_t tag = held.find(form_->close);
  const bool closed = tag != std::string_view::npos;
  const size_t end = closed ? tag : held.size() - unfinished_tag(held, form_->close);
  const std::string_view released = trimmed_end(held.substr(0, end));
  reasoning += released;
  held_.erase(0, closed ? tag + form_->close.size() : released.size());
  if (closed) state_ = State::kAnswerStart;
  return closed;
}

}  // namespace minnow::text
