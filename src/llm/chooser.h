#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "base/function_ref.h"
#include "llm/loop_detector.h"
#include "llm/model.h"
#include "llm/reply_writer.h"
#include "llm/sampler.h"

namespace minnow::llm {

/// Decides each token of a reply: one that is forced, or else a sample within the constraint. It
/// closes reasoning that would otherwise leave the reply with no answer.
///
/// The constraint sees only the answer. What frames the reasoning is inserted, or let through
/// beside it. For gpt-oss under a schema, with inserted tokens in brackets:
///
///   [<|channel|>] analysis [<|message|>] Easy. <|end|> [<|start|>assistant<|channel|>]
///   final<|message|>{"n": 1}
///
/// Here "analysis" is the opener, and the constraint begins at "final".
class Chooser {
 public:
  /// A row's logits, which may cost a transfer from the device, or perhaps only their best token.
  struct Scores {
    FunctionRef<std::span<const float>()> logits;
    FunctionRef<std::optional<TokenId>()> best_token;
  };

  /// Throws kInvalidArgument for an option that is out of range.
  Chooser(const Model& model, const Prompt& prompt, const ReplyOptions& options);

  /// `writer` has had every earlier token. Gives nothing if no token is allowed. `tokens_left`
  /// is how many more the reply may have, this one included.
  [[nodiscard]] std::optional<TokenId> next(const Scores& scores, std::span<const TokenId> history,
                                            const ReplyWriter& writer, int64_t tokens_left);

  /// For a drafter, to foresee the next choices. The constraint is null while none is in force.
  [[nodiscard]] Sampler& sampler() { return sampler_; }
  [[nodiscard]] const TokenConstraint* constraint(const ReplyWriter& writer) const {
    return writer.in_reasoning() || !inserted_.empty() ? nullptr : constraint_.get();
  }

 private:
  void steer(const ReplyWriter& writer, int64_t tokens_left);
  [[nodiscard]] bool must_stop_reasoning(const Reply& reply, int64_t tokens_left);
  void close_reasoning();
  [[nodiscard]] std::optional<TokenId> sample(const Scores& scores,
                                              std::span<const TokenId> history,
                                              const ReplyWriter& writer);
  void insert(std::string_view text);
  void mask(std::span<float> logits, const ReplyWriter& writer) const;

  text::Tokenizer tokenizer_;
  const text::ReasoningForm& form_;
  Sampler sampler_;
  std::vector<TokenId> forced_;
  std::deque<TokenId> inserted_;  // Framing of the reasoning, which the constraint does not see.
  std::vector<TokenId> opening_;  // What begins the reasoning. It is found only when it is needed.
  std::vector<TokenId> closing_;  // What ends the reasoning, with the white space around it.
  std::optional<int64_t> thinking_budget_;
  LoopDetector loop_detector_;
  /// After reasoning is cut off, a model tends to write its tags again, or to end at once.
  std::vector<TokenId> banned_tags_;
  bool must_begin_answer_ = false;
  std::shared_ptr<TokenConstraint> constraint_;
  std::optional<TokenId>
      opener_;  // The first of `opening_`, while the model may still begin with it.
  bool may_call_;
  bool was_reasoning_ = false;
};

}  // namespace minnow::llm
