#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/output/reply_form.h"
#include "text/output/reply_splitter.h"

namespace minnow::text {

/// Whether the prompt ends in the form's opening and optional white space, so that the reply starts
/// as reasoning.
[[nodiscard]] bool opens_reasoning(std::string_view prompt,
                                   const ReasoningForm& form = think_tags());

/// For reasoning that leads a reply between two tags, as in `<think>…</think>`. It drops the tags
/// and the white space around them. A reply that does not open with reasoning passes unchanged, as
/// does the text of tags later in the answer.
class ReasoningSplitter final : public ReplySplitter {
 public:
  explicit ReasoningSplitter(bool starts_in_reasoning, const ReasoningForm& form = think_tags());

  /// For a reply that goes on with reasoning that has begun, so its first white space counts.
  void resume_reasoning() { state_ = State::kReasoning; }

  [[nodiscard]] SplitText push(std::string_view text) override;
  /// One that neither opens nor closes the reasoning gives no text, like any control token.
  [[nodiscard]] SplitText push_tag(std::string_view tag) override;
  [[nodiscard]] SplitText finish() override;
  [[nodiscard]] bool in_reasoning() const override {
    return state_ == State::kReasoningStart || state_ == State::kReasoning;
  }

 private:
  enum class State : uint8_t {
    kUndecided,
    kLabel,
    kReasoningStart,
    kReasoning,
    kAnswerStart,
    kAnswer
  };

  /// Consumes what it can of held_; true if the state changed and there may be more to do.
  bool advance(SplitText& out);
  bool find_opening();
  bool skip_label();
  bool find_closing(std::string& reasoning);

  const ReasoningForm* form_;
  State state_;
  std::string held_;
};

}  // namespace minnow::text
