#pragma once

#include <string>

#include "cli/command.h"

namespace minnow::cli {

/// --checkpoint: whether a download's original weights go once they have been converted.
class CheckpointChoice {
 public:
  /// `words` are those of "ask", "keep" and "drop" that the command takes.
  void declare(Options& options, const std::string& words);

  /// Lets the weights go if the flag says so, converting them first.
  void apply_flag(const engine::ModelRequest& request, Console& console) const;

  /// For a command that is about to run the model. It downloads it if need be, and before a large
  /// checkpoint's first conversion it asks a user who is at the terminal.
  void settle(const engine::ModelRequest& request, Console& console) const;

 private:
  std::string word_;  // Empty if the flag was not given.
};

/// Lets them go, and says so.
int64_t drop_checkpoint(const engine::ModelRequest& request, Console& console);

}  // namespace minnow::cli
