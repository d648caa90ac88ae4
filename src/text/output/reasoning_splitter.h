#pragma once

#include <string>
#include <string_view>

namespace minnow::text {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

struct SplitText {
  std::string reasoning;
  std::string answer;  // Within one piece, it follows the reasoning.
};

/// Whether the prompt ends in `<think>` and optional white space, so the reply starts as reasoning.
[[nodiscard]] bool opens_reasoning(std::string_view prompt);

/// Separates a reply's leading `<think>…</think>` from its answer, dropping the tags and the white
/// space around them. A reply that does not open with reasoning passes unchanged, as do tags later
/// in the answer. The result does not depend on how the stream is cut.
class ReasoningSplitter {
 public:
  explicit ReasoningSplitter(bool starts_in_reasoning);

  /// For a reply that goes on with reasoning that has begun, so its first white space counts.
  void resume_reasoning() { state_ = State::kReasoning; }

  [[nodiscard]] SplitText push(std::string_view text);

  /// Releases what was held back.
  [[nodiscard]] SplitText finish();

  /// Whether reasoning has been opened and not yet closed.
  [[nodiscard]] bool in_reasoning() const {
    return state_ == State::kReasoningStart || state_ == State::kReasoning;
  }

 private:
  enum class State { kUndecided, kReasoningStart, kReasoning, kAnswerStart, kAnswer };

  /// Consumes what it can of held_; true if the state changed and there may be more to do.
  bool advance(SplitText& out);
  bool find_opening();
  bool find_closing(std::string& reasoning);

  State state_;
  std::string held_;
};

}  // namespace minnow::text
