#pragma once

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
  std::shared_ptr<const Toolbox> toolbox_;
  std::string held_;
};

}  // namespace minnow::text
