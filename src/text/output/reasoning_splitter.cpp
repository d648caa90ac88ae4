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

bool opens_reasoning(std::string_view prompt) { return trimmed_end(prompt).ends_with(kThinkOpen); }

ReasoningSplitter::ReasoningSplitter(bool starts_in_reasoning)
    : state_(starts_in_reasoning ? State::kReasoningStart : State::kUndecided) {}

SplitText ReasoningSplitter::push(std::string_view text) {
  held_ += text;
  SplitText out;
  while (advance(out)) {
  }
  return out;
}

SplitText ReasoningSplitter::finish() {
  SplitText out;
  if (in_reasoning()) {
    out.reasoning = trimmed_end(held_);
  } else {
    out.answer = held_;
  }
  held_.clear();
  return out;
}

bool ReasoningSplitter::advance(SplitText& out) {
  switch (state_) {
    case State::kUndecided:
    case State::kReasoningStart: return find_opening();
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
  if (start.starts_with(kThinkOpen)) {
    held_.erase(0, held_.size() - start.size() + kThinkOpen.size());
    state_ = State::kReasoningStart;
    return true;
  }
  if (kThinkOpen.starts_with(start)) return false;
  state_ = state_ == State::kUndecided ? State::kAnswer : State::kReasoning;
  return true;
}

bool ReasoningSplitter::find_closing(std::string& reasoning) {
  const std::string_view held = held_;
  const size_t tag = held.find(kThinkClose);
  const bool closed = tag != std::string_view::npos;
  const size_t end = closed ? tag : held.size() - unfinished_tag(held, kThinkClose);
  const std::string_view released = trimmed_end(held.substr(0, end));
  reasoning += released;
  held_.erase(0, closed ? tag + kThinkClose.size() : released.size());
  if (closed) state_ = State::kAnswerStart;
  return closed;
}

}  // namespace minnow::text
