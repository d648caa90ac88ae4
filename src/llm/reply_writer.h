#pragma once

#include <optional>
#include <span>
#include <string>

#include <memory>
#include "llm/prompt.h"
#include "llm/reply.h"
#include "text/output/reply_splitter.h"
#include "text/output/stop_filter.h"
#include "text/output/stream_decoder.h"

namespace minnow::llm {

/// Turns a reply's tokens into its reasoning and its answer, streams them, and notices a stop.
class ReplyWriter {
 public:
  ReplyWriter(const text::Tokenizer& tokenizer, const Prompt& prompt, const ReplyOptions& options);

  /// Makes room for so many more tokens of ordinary length.
  void reserve(int64_t tokens);

  /// Returns false if the token is a stop token or completes a stop string.
  bool push(TokenId token, std::span<const float> logits);

  /// Releases text that was held back. If that completes a stop string, the reason becomes kStop.
  void finish(FinishReason reason);

  [[nodiscard]] bool in_reasoning() const { return splitter_ && splitter_->in_reasoning(); }
  [[nodiscard]] std::span<const TokenId> stop_ids() const { return stop_ids_; }
  [[nodiscard]] Reply& reply() { return reply_; }
  [[nodiscard]] const Reply& reply() const { return reply_; }

 private:
  text::SplitText read(TokenId token);
  text::SplitText route(std::string piece);
  void deliver(std::optional<TokenId> token, const text::SplitText& text,
               std::span<const float> logits);

  text::StreamDecoder decoder_;
  text::ReplyForm form_;
  bool may_call_;
  std::unique_ptr<text::ReplySplitter> splitter_;  // Null for a reply that continues raw text.
  text::StopFilter stop_filter_;
  std::vector<TokenId> stop_ids_;
  std::function<void(const Delta&)> on_delta_;
  Reply reply_;
};

}  // namespace minnow::llm
