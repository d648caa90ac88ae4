#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "llm/model.h"
#include "llm/reply_writer.h"
#include "llm/sampler.h"

namespace minnow::llm {

/// Decides each token of a reply: one that is forced, or else a sample within the constraint.
class Chooser {
 public:
  /// Throws kInvalidArgument for an option that is out of range.
  Chooser(const Model& model, const Prompt& prompt, const ReplyOptions& options);

  /// `writer` has had every earlier token. Gives nothing if no token is allowed.
  [[nodiscard]] std::optional<TokenId> next(std::span<const float> logits,
                                            std::span<const TokenId> history,
                                            const ReplyWriter& writer);

 private:
  void steer(const ReplyWriter& writer);
  void insert(std::string_view text);
  void mask(std::span<float> logits, const ReplyWriter& writer) const;

  text::Tokenizer tokenizer_;
  Sampler sampler_;
  std::vector<TokenId> forced_;
  std::deque<TokenId> inserted_;  // Framing of the reasoning, which the constraint does not see.
  std::optional<int64_t> thinking_budget_;
  std::shared_ptr<TokenConstraint> constraint_;
  std::optional<TokenId> opener_;  // `<think>`, while the model may still begin with it.
  bool was_reasoning_ = false;
};

}  // namespace minnow::llm
