#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::cli {

class LineSource;

/// Reads what the user types on the terminal, with editing and a history. A message may have
/// several lines: pasted, between two """, or joined by Alt-Enter or a final backslash.
class LineEditor {
 public:
  /// Given the line up to the cursor, it returns all that this could become, each with that text
  /// at its start. Tab adds what they share, and lists them if that is nothing.
  using Completer = std::function<std::vector<std::string>(std::string_view typed)>;

  explicit LineEditor(Completer completer = {});
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  /// UTF-8. Ctrl-C gives an empty message and leaves interruption() cancelled; the end of the input
  /// gives none.
  [[nodiscard]] std::optional<std::string> read_message();

 private:
  std::unique_ptr<LineSource> lines_;
};

}  // namespace minnow::cli
