#pragma once

#include "cli/console.h"
#include "engine/reply_stream.h"

namespace minnow::cli {

/// Shows one reply as it comes: the answer on standard output, and reasoning dimmed on standard
/// error, so that a pipe gets only the answer. A tool call is a line of JSON in the answer.
class ReplyPrinter {
 public:
  ReplyPrinter(Console& console, const engine::ChatRequest& request)
      : console_(console),
        expects_cut_(request.max_tokens && request.output.schema.is_null() &&
                     request.output.tools.list().empty()) {}

  void show(const engine::ReplyEvent& event);

  /// Ends the line, and says why the reply is cut short, unless it is free text that met the
  /// limit that the user set.
  void finish(const engine::ChatReply& reply, int64_t context);

 private:
  void print(std::string_view text);

  Console& console_;
  bool expects_cut_;
  bool reasoning_ = false;
  bool line_open_ = false;
};

}  // namespace minnow::cli
