#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::text {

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
    kOpened,  // After <tool_call>.
    kInJson,
    kInTags,
  };

  void read(char byte, ParsedText& out);
  void read_start(char byte, ParsedText& out);
  void read_text(ParsedText& out);
  void read_json(char byte, ParsedText& out);
  void read_tags(ParsedText& out);
  void end_call(std::string_view body, ParsedText& out);
  void release(size_t bytes, ParsedText& out);
  [[nodiscard]] std::string_view tagged_body() const;
  [[nodiscard]] bool is_bare() const;

  std::shared_ptr<const Toolbox> toolbox_;
  State state_;
  std::string held_;
  std::string gap_;  // White space after the content so far, which is kept only if more follows.
  bool has_content_ = false;
  bool after_call_ = false;
  bool in_value_ = false;  // A JSON string or a parameter, where tags mean nothing.
  bool escaped_ = false;
  int depth_ = 0;  // Of JSON's braces.
};

}  // namespace minnow::text
