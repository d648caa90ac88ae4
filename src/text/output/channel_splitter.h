#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/output/reply_splitter.h"

// gpt-oss replies with a series of messages, each with a header that names its channel:
//
//   <|channel|>analysis<|message|>Easy.<|end|>
//   <|start|>assistant<|channel|>commentary<|message|>Adding.<|end|>
//   <|start|>assistant to=functions.add<|channel|>commentary json<|message|>{"a": 1}
//
// Here the reasoning is "Easy.". The answer is "Adding." and then the call, whose header is spelt
// as channel_calls() has it, so that the parser of calls need know only one spelling.

namespace minnow::text {

/// Only tags that are tokens frame a message. Text that cannot be part of a header is the answer.
class ChannelSplitter final : public ReplySplitter {
 public:
  /// `starts_in_answer` is for a reply that goes on with a message. Unless `may_call`, a message's
  /// recipient is ignored, and its channel says what it is.
  ChannelSplitter(bool starts_in_answer, bool may_call)
      : place_(starts_in_answer ? Place::kAnswer : Place::kHeader), may_call_(may_call) {}

  [[nodiscard]] SplitText push(std::string_view text) override;
  [[nodiscard]] SplitText push_tag(std::string_view tag) override;
  [[nodiscard]] SplitText finish() override;
  [[nodiscard]] bool in_reasoning() const override { return place_ == Place::kReasoning; }

 private:
  enum class Place : uint8_t { kHeader, kReasoning, kAnswer, kCall };

  struct Header {
    std::string last_tag;
    std::string words;  // Since that tag.
    bool is_analysis = false;
    std::string recipient;
  };

  [[nodiscard]] bool words_fit_header() const;
  void end_words();
  SplitText begin_body();

  Place place_;
  bool may_call_;
  Header header_;
  bool body_has_text_ = false;
  // Whether there has been any, so that another message's is set off by a blank line.
  bool has_reasoning_ = false;
  bool has_answer_ = false;
};

}  // namespace minnow::text
