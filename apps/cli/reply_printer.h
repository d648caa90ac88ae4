#pragma once

#include "cli/console.h"
#include "cli/line_wrapper.h"
#include "engine/reply_stream.h"

namespace minnow::cli {

/// Shows one reply as it comes: the answer on standard output, and reasoning dimmed on standard
/// error, so that a pipe gets only the answer. A tool call is a line of JSON in the answer.
///
/// On a terminal, a chat model's free text loses the space that some models start with, and is
/// wrapped between words if `wraps`. A pipe gets it unchanged.
class ReplyPrinter {
 public:
  ReplyPrinter(Console& console, const engine::ChatRequest& request, bool wraps = true);

  void show(const engine::ReplyEvent& event);

  /// Ends the line, and says why the reply is cut short, unless it is free text that met the
  /// limit that the user set.
  void finish(const engine::ChatReply& reply, int64_t context);

 private:
  void print(std::string_view text);

  Console& console_;
  bool expects_cut_;
  bool trims_;  // Until the first text has come.
  bool wraps_;
  LineWrapper answer_lines_;
  LineWrapper reasoning_lines_;
  bool reasoning_ = false;
  bool line_open_ = false;
};

/// Whether the reply ended because the context had no room for more.
[[nodiscard]] bool fills_context(const engine::ChatReply& reply, int64_t context);

}  // namespace minnow::cli
