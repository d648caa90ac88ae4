#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/os/terminal.h"

namespace minnow::cli {

/// A prompt and the line after it on the terminal, over as many rows as they need. While it lives,
/// the terminal marks what is pasted.
class LineView {
 public:
  explicit LineView(std::string_view prompt);
  ~LineView();
  LineView(const LineView&) = delete;
  LineView& operator=(const LineView&) = delete;

  /// `cursor` is in bytes.
  void show(std::string_view line, size_t cursor);
  /// Goes to the start of the row below `line`, and prints `text`. The next show() starts afresh.
  void leave(std::string_view line, std::string_view text = {});

 private:
  std::string prompt_;
  os::Stream stream_;
  bool takes_escapes_;
  std::string drawn_;   // With the prompt.
  int cursor_row_ = 0;  // Below that of the prompt.
  bool cursor_at_end_ = true;
};

}  // namespace minnow::cli
