#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/output/notation.h"
#include "text/tokenizer/tokenizer.h"

// How each family frames its reasoning and its calls. The splitters, the parser, the grammar and
// the rewriting of histories all work from these descriptions, so a new family is a row in one of
// the two tables of reply_form.cpp. Gemma 4's two rows spell this reply:
//
//   <|channel>thought\nEasy.\n<channel|><|tool_call>call:add{a:1}<tool_call|>
//   open      label           close     open        |    |  |    close
//                                         before_name name  arguments

namespace minnow::text {

class ChatTemplate;

/// The pieces of a form that its models have as single tokens. Unused places are empty.
using FormTags = std::array<std::string_view, 5>;

struct ReasoningForm {
  std::string_view open;
  std::string_view label;  // A word after `open`, which is no part of the reasoning.
  std::string_view before_close;
  std::string_view close;
  std::string_view gap;  // What a model writes between `close` and its answer or call.
  /// At the start of the system message, it makes the model reason.
  std::string_view request;
  /// For a reply that is a series of messages on channels: what comes before each channel's name,
  /// and what follows that for the answer, as `open` does for the reasoning.
  std::string_view channel;
  std::string_view answer;
  FormTags tags;

  [[nodiscard]] constexpr bool has_channels() const { return !channel.empty(); }
};

// gpt-oss's headers, which ChannelSplitter reads.
inline constexpr std::string_view kMessageStart = "<|start|>";
inline constexpr std::string_view kMessageChannel = "<|channel|>";
inline constexpr std::string_view kMessageType = "<|constrain|>";
inline constexpr std::string_view kMessageBody = "<|message|>";
inline constexpr std::string_view kMessageEnd = "<|end|>";

// The parts of CallLayout::kElements.
inline constexpr std::string_view kFunctionOpen = "<function=";
inline constexpr std::string_view kFunctionClose = "</function>";
inline constexpr std::string_view kParameterOpen = "<parameter=";
inline constexpr std::string_view kParameterClose = "</parameter>";

/// What stands between a call's `open` and `close`.
enum class CallLayout : uint8_t {
  kObject,     // {"name": NAME, "arguments": {...}}
  kElements,   // <function=NAME><parameter=KEY>VALUE</parameter></function>
  kNamed,      // `before_name`, NAME, `after_name`, and the arguments in `notation`.
  kArguments,  // Only the arguments of the only tool, which must be called.
};

struct CallForm {
  /// A template has this form if, given a call of the tool `look`, it writes one of these, white
  /// space aside.
  std::array<std::string_view, 2> signs;
  CallLayout layout = CallLayout::kObject;
  std::string_view open;   // If empty, a call is the whole turn.
  std::string_view close;  // If empty, a call ends where its JSON does.
  std::string_view before_name;
  std::string_view after_name;
  std::string_view arguments_key = R"("arguments")";  // Of kObject.
  Notation notation;
  /// What comes before an id of nine letters or digits, which the model may give a call: a tag
  /// after the name, or the last key of a kObject.
  std::string_view before_id;
  bool is_list = false;       // All of a turn's calls stand in one [list] after one `open`.
  bool may_lack_tag = false;  // A call counts without its `open` or its `close`.
  bool one_per_turn = false;
  bool has_channel = false;  // A call is a message of its own, and `open` is the `channel`.
  /// Only models that were taught it have its tags, so it holds even if the template is silent.
  bool follows_from_tags = false;
  FormTags tags;

  /// Whether nothing but `open` can begin a call.
  [[nodiscard]] constexpr bool needs_open() const { return !open.empty() && !may_lack_tag; }
};

/// Every form, in a fixed order. Forms are compared by address.
[[nodiscard]] std::span<const CallForm> call_forms();
/// Tagged JSON, for a model that was taught no form.
[[nodiscard]] const CallForm& generic_calls();
/// For such a model, when it has one tool and must call it.
[[nodiscard]] const CallForm& arguments_only();
/// gpt-oss's.
[[nodiscard]] const CallForm& channel_calls();
/// `<think>`, which a model has unless its vocabulary says otherwise.
[[nodiscard]] const ReasoningForm& think_tags();

/// One model's forms.
struct ReplyForm {
  /// A tag of the forms that is a token of the model. Most are control tokens, which give no text
  /// and which no grammar allows, so a reply's readers take them by id.
  struct Tag {
    std::string_view text;
    TokenId id = 0;
    bool is_of_calls = false;
  };
  /// In a grammar, tags[i] is the byte kFirstTagByte + i. No UTF-8 has such bytes, so a tag is
  /// allowed only where the grammar names it, and never inside a string.
  static constexpr uint8_t kFirstTagByte = 0xF5;
  [[nodiscard]] static constexpr bool is_tag_byte(char byte) {
    return static_cast<uint8_t>(byte) >= kFirstTagByte;
  }

  const ReasoningForm* reasoning = &think_tags();
  const CallForm* calls = &generic_calls();
  std::vector<Tag> tags;

  /// Null for any other token.
  [[nodiscard]] const Tag* find_tag(TokenId id) const;
  /// `text` with each of `tags` as its byte.
  [[nodiscard]] std::string with_tag_bytes(std::string_view text) const;
};

/// Has the template write a call, and looks at the result and at the vocabulary. `tokenizer` may be
/// null. `source` is the template's Jinja.
[[nodiscard]] ReplyForm find_reply_form(const ChatTemplate& chat_template, std::string_view source,
                                        const Tokenizer* tokenizer);

/// The tags that stay tokens in an assistant's message: the tokenizer's markup, and the forms' tags
/// that it has. Those of channels are left out, since they could open another role's message.
[[nodiscard]] std::vector<std::string> assistant_markup(const Tokenizer& tokenizer);

}  // namespace minnow::text
