#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cli/chat/line_editor.h"

// What LineEditor stands on. A build has one of `libedit/` and `own_editor/`.

namespace minnow::cli {

constexpr int kHistorySize = 1000;

class LineSource {
 public:
  virtual ~LineSource() = default;

  /// What is typed up to Enter, after an ASCII prompt. Nothing at the end of the input, or after
  /// Ctrl-C, which also cancels interruption().
  [[nodiscard]] virtual std::optional<std::string> read_line(std::string_view prompt) = 0;
};

/// With no completer, Tab is a character.
[[nodiscard]] std::unique_ptr<LineSource> open_line_source(LineEditor::Completer completer);

/// What Tab does. At most one of them is not empty.
struct Completion {
  std::string addition;  // To insert at the cursor.
  std::string listing;   // To show below the line.
};

[[nodiscard]] Completion complete_line(const LineEditor::Completer& completer,
                                       std::string_view typed);

}  // namespace minnow::cli
