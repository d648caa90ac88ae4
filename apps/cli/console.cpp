#include "cli/console.h"

#include <array>
#include <cerrno>

#include "base/environment.h"
#include "base/files.h"
#include "base/json.h"
#include "base/os/terminal.h"
#include "cli/format.h"
#include "cli/interrupt.h"

namespace minnow::cli {
namespace {

constexpr std::string_view kDim = "2";
constexpr std::string_view kYellow = "33";
constexpr std::string_view kRed = "1;31";
constexpr int kInputPatienceMs = 3000;

}  // namespace

Console::Console()
    : output_is_terminal_(os::is_terminal(os::Stream::kOutput)),
      redraws_(os::takes_escapes(os::Stream::kError)),
      colours_(redraws_ && !environment("NO_COLOR")),
      monitor_{[this](const Progress& progress) { show_progress(progress); },
               [this](std::string_view line) { warn(line); }, &interruption()},
      meter_(redraws_ ? ProgressMeter(0.3, 0.1) : ProgressMeter(1, 5)) {}

void Console::print(std::string_view text) {
  if (text.empty()) return;
  const std::scoped_lock lock(mutex_);
  erase_bar();
  if (output_is_terminal_) mid_line_ = !text.ends_with('\n');
  if (os::write_stream(os::Stream::kOutput, output_is_terminal_ ? harmless(text) : text)) return;
  if (errno == EPIPE) throw OutputClosed();
  throw file_error("standard output", "write");
}

void Console::print_json(const Json& object) { print(dump_json(object) + "\n"); }

void Console::aside(std::string_view text) {
  if (quiet_ || text.empty()) return;
  const std::scoped_lock lock(mutex_);
  erase_bar();
  os::write_stream(os::Stream::kError, styled(kDim, text));
  mid_line_ = !text.ends_with('\n');
}

void Console::note(std::string_view line) {
  if (!quiet_) write_error(harmless(line) + "\n");
}

void Console::warn(std::string_view line) { write_labelled("warning:", kYellow, line); }

void Console::error(std::string_view line) { write_labelled("error:", kRed, line); }

int Console::columns() {
  return os::terminal_columns(os::Stream::kError)
      .value_or(os::terminal_columns(os::Stream::kOutput).value_or(80));
}

bool Console::input_is_terminal() { return os::is_terminal(os::Stream::kInput); }

std::string Console::read_input(int64_t limit) {
  if (input_is_terminal()) {
    note(fmt::format("Reading standard input; end it with {}.", os::end_of_input_keys()));
  } else if (!os::wait_for_input(kInputPatienceMs)) {
    note(fmt::format("Waiting for piped input; if there is none, add <{} to the command.",
                     os::null_device()));
  }
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (std::ssize(bytes) <= limit) {
    check_cancel(monitor_.cancel);
    const int64_t count = os::read_input(chunk);
    if (count == 0) return bytes;
    if (count > 0) {
      bytes.append(chunk.data(), count);
    } else if (errno != EINTR) {
      throw file_error("standard input", "read");
    }
  }
  throw Error(ErrorCode::kInvalidArgument, "standard input is over the limit of {} MiB",
              limit >> 20);
}

void Console::show_progress(const Progress& progress) {
  if (quiet_) return;
  const std::scoped_lock lock(mutex_);
  const auto line = meter_.update(progress, clock_.seconds(), redraws_ ? columns() : 0);
  if (redraws_ && progress.done >= progress.total) return erase_bar();
  if (!line || mid_line_) return;
  os::write_stream(os::Stream::kError, redraws_ ? "\r" + *line + "\033[K" : *line + "\n");
  bar_shown_ = redraws_;
}

void Console::write_labelled(std::string_view label, std::string_view style,
                             std::string_view line) {
  write_error(styled(style, label) + " " + harmless(line) + "\n");
}

void Console::write_error(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  erase_bar();
  if (std::exchange(mid_line_, false)) os::write_stream(os::Stream::kError, "\n");
  os::write_stream(os::Stream::kError, bytes);
}

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) os::write_stream(os::Stream::kError, "\r\033[K");
}

std::string Console::styled(std::string_view style, std::string_view text) const {
  return colours_ ? fmt::format("\033[{}m{}\033[0m", style, harmless(text)) : harmless(text);
}

}  // namespace minnow::cli
