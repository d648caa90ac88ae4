#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/monitor.h"
#include "base/stopwatch.h"
#include "cli/progress.h"

namespace minnow::cli {

/// Whatever was reading standard output has gone. The command ends without a message.
struct OutputClosed : std::exception {};

/// The standard streams. Results go to standard output and all else to standard error, unbuffered.
/// Text bound for a terminal is made harmless. Any thread may use it.
class Console {
 public:
  Console();
  ~Console() { end_progress(); }

  /// Leaves only results, warnings and errors.
  void set_quiet(bool quiet) { quiet_ = quiet; }
  [[nodiscard]] bool is_quiet() const { return quiet_; }

  /// Throws OutputClosed, or kIo if the text cannot be written.
  void print(std::string_view text);
  /// The object, on one line.
  void print_json(const Json& object);

  /// Dimmed text, with no line end added.
  void aside(std::string_view text);
  void note(std::string_view line);
  void warn(std::string_view line);
  void error(std::string_view line);

  /// Shows progress and warnings here, and stops the work on Ctrl-C.
  [[nodiscard]] const Monitor& monitor() const { return monitor_; }
  /// Takes away the bar of a task that did not end.
  void end_progress() { write_error(""); }

  /// The terminal's width in characters, or 80 if there is no terminal.
  [[nodiscard]] static int columns();

  [[nodiscard]] static bool input_is_terminal();
  /// All of standard input, byte for byte. More than `limit` bytes are refused.
  [[nodiscard]] std::string read_input(int64_t limit);

 private:
  void show_progress(const Progress& progress);
  void write_labelled(std::string_view label, std::string_view style, std::string_view line);
  void write_error(std::string_view bytes);
  void erase_bar();
  [[nodiscard]] std::string styled(std::string_view style, std::string_view text) const;

  bool output_is_terminal_;
  bool redraws_;  // Standard error is a terminal that understands escape sequences.
  bool colours_;
  bool quiet_ = false;
  Monitor monitor_;
  Stopwatch clock_;

  std::mutex mutex_;
  ProgressMeter meter_;
  bool bar_shown_ = false;
  bool mid_line_ = false;  // Text on the terminal has not ended its line.
};

}  // namespace minnow::cli
