#pragma once

#include "cli/console.h"
#include "llm/reply.h"

namespace minnow::cli {

/// Shows one reply as it comes: the answer on standard output, and reasoning dimmed on standard
/// error, so that a pipe gets only the answer.
class ReplyPrinter {
 public:
  explicit ReplyPrinter(Console& console) : console_(console) {}

  void show(const llm::Delta& delta);

  /// Ends the line, and says why the reply is cut short, unless it is free text that met the
  /// limit that the user set.
  void finish(const llm::Reply& reply, int64_t context, const llm::ReplyOptions& options);

 private:
  Console& console_;
  bool reasoning_ = false;
  bool line_open_ = false;
};

}  // namespace minnow::cli
