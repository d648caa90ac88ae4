#pragma once

#include <memory>
#include <optional>
#include <string>

namespace minnow::cli {

/// Reads what the user types on the terminal, with editing and a history. A message may have
/// several lines: pasted, between two """, or joined by Alt-Enter or a final backslash.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  /// UTF-8. Ctrl-C gives an empty message and leaves interruption() cancelled; the end of the input
  /// gives none.
  [[nodiscard]] std::optional<std::string> read_message();

 private:
  [[nodiscard]] std::optional<std::string> read_line(const wchar_t* prompt);

  struct Session;
  std::unique_ptr<Session> session_;
};

}  // namespace minnow::cli
