#pragma once

#include <string>
#include <string_view>

namespace minnow::cli {

/// Breaks text that comes in pieces between its words. The lines of a fenced block of code stay
/// whole, so that they can be copied, and so does a word that is longer than a line.
class LineWrapper {
 public:
  /// What can be shown now, on a terminal `columns` wide. The last word waits for its end. `text`
  /// is whole UTF-8.
  [[nodiscard]] std::string add(std::string_view text, int columns);

  /// What was waiting.
  [[nodiscard]] std::string flush(int columns);

 private:
  [[nodiscard]] std::string end_line(int columns);

  std::string gap_;  // The spaces before `word_`, which a break replaces.
  std::string word_;
  int word_width_ = 0;
  int column_ = 0;
  bool in_code_ = false;
};

}  // namespace minnow::cli
