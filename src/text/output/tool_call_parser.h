#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::text {

struct CallForm;
struct Toolbox;

struct ToolCall {
  std::string name;
  std::string arguments;  // A JSON object, compact.

  bool operator==(const ToolCall&) const = default;
};

struct ParsedText {
  std::string content;
  std::vector<ToolCall> calls;  // Each is whole.
};

/// Takes tool calls out of a streamed answer, and the white space around them. What looks like a
/// call is held back until it is whole; if it cannot be parsed, or names no tool of the toolbox, it
/// is content. The joined result does not depend on how the stream is cut.
///
/// In a form that `may_lack_tag`, a call may lack one of its tags. If that is <tool_call> or
/// </tool_call>, and prose stands both before and after it, it is taken for an example, and is
/// content.
class ToolCallParser {
 public:
  /// With no toolbox, all text is content.
  explicit ToolCallParser(std::shared_ptr<const Toolbox> toolbox = nullptr);

  [[nodiscard]] ParsedText push(std::string_view text);

  /// Releases what was held back. `cut_short` says that the model did not end the reply itself, so
  /// that an unfinished call may lack arguments.
  [[nodiscard]] ParsedText finish(bool cut_short = false);

 private:
  enum class State : uint8_t {
    kStart,  // Where a call with no tag may begin.
    kText,
    kInName,  // Up to the form's `after_name`.
    kOpened,  // After <tool_call>, or wherever else JSON must come next.
    kInJson,
    kInTags,
    kEnclosed,  // Up to the form's `close`, which no call may lack unless it ends the reply.
  };

  /// Calls that have been read, while it is not yet known whether they are meant.
  struct Pending {
    std::string text;
    std::vector<ToolCall> calls;
    bool is_tagged = false;  // The last has <tool_call> or </tool_call>.
    bool may_close = false;  // </tool_call> may come next.
  };

  void read(char byte, ParsedText& out);
  void read_start(char byte, ParsedText& out);
  void read_text(ParsedText& out);
  void read_opening(ParsedText& out);
  void read_name(ParsedText& out);
  void read_enclosed(ParsedText& out);
  void read_json(char byte, ParsedText& out);
  void read_tags(ParsedText& out);
  void begin(State state, ParsedText& out);
  bool end_body(std::string_view body, ParsedText& out);
  void end_wrapper(ParsedText& out);
  void give_up(size_t reread, ParsedText& out);
  void settle(bool as_calls, ParsedText& out);
  void release(std::string_view text, ParsedText& out);
  [[nodiscard]] std::string_view body() const;
  [[nodiscard]] const CallForm& form() const;
  [[nodiscard]] bool is_bare() const;

  std::shared_ptr<const Toolbox> toolbox_;
  State state_;
  Pending pending_;
  std::string held_;  // It follows the pending text.
  std::string gap_;   // White space after the content so far, which is kept only if more follows.
  bool has_content_ = false;
  bool after_call_ = false;
  bool opened_ = false;       // After a <tool_call> that is not yet closed.
  bool quotes_call_ = false;  // The parameter in hand holds a <function=.
  bool in_value_ = false;     // A JSON string or a parameter, where tags mean nothing.
  bool escaped_ = false;
  int depth_ = 0;  // Of JSON's braces and brackets.
};

}  // namespace minnow::text
