#include "cli/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/environment.h"
#include "base/files.h"
#include "base/json.h"
#include "cli/format.h"
#include "cli/interrupt.h"

namespace minnow::cli {
namespace {

constexpr std::string_view kDim = "2";
constexpr std::string_view kYellow = "33";
constexpr std::string_view kRed = "1;31";
constexpr int kInputPatienceMs = 3000;

bool wait_for(int descriptor, short event, int milliseconds) {
  pollfd waiting{descriptor, event, 0};
  return poll(&waiting, 1, milliseconds) != 0;
}

/// False if it failed, with the reason in errno.
bool write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      wait_for(descriptor, POLLOUT, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

Console::Console()
    : output_is_terminal_(isatty(STDOUT_FILENO) != 0),
      redraws_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"),
      colours_(redraws_ && !environment("NO_COLOR")),
      monitor_{[this](const Progress& progress) { show_progress(progress); },
               [this](std::string_view line) { warn(line); }, &interruption()},
      meter_(redraws_ ? ProgressMeter(0.3, 0.1) : ProgressMeter(1, 5)) {}

void Console::print(std::string_view text) {
  if (text.empty()) return;
  const std::scoped_lock lock(mutex_);
  erase_bar();
  if (output_is_terminal_) mid_line_ = !text.ends_with('\n');
  if (write_fully(STDOUT_FILENO, output_is_terminal_ ? harmless(text) : text)) return;
  if (errno == EPIPE) throw OutputClosed();
  throw file_error("standard output", "write");
}

void Console::print_json(const Json& object) { print(dump_json(object) + "\n"); }

void Console::aside(std::string_view text) {
  if (quiet_ || text.empty()) return;
  const std::scoped_lock lock(mutex_);
  erase_bar();
  write_fully(STDERR_FILENO, styled(kDim, text));
  mid_line_ = !text.ends_with('\n');
}

void Console::note(std::string_view line) {
  if (!quiet_) write_error(harmless(line) + "\n");
}

void Console::warn(std::string_view line) { write_labelled("warning:", kYellow, line); }

void Console::error(std::string_view line) { write_labelled("error:", kRed, line); }

int Console::columns() {
  for (const int stream : {STDERR_FILENO, STDOUT_FILENO}) {
    if (winsize size{}; ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
      return size.ws_col;
    }
  }
  return 80;
}

bool Console::input_is_terminal() { return isatty(STDIN_FILENO) != 0; }

std::string Console::read_input(int64_t limit) {
  if (input_is_terminal()) {
    note("Reading standard input; end it with Ctrl-D.");
  } else if (!wait_for(STDIN_FILENO, POLLIN, kInputPatienceMs)) {
    note("Waiting for piped input; if there is none, add </dev/null to the command.");
  }
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (std::ssize(bytes) <= limit) {
    check_cancel(monitor_.cancel);
    const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count == 0 || (count < 0 && errno == EBADF)) return bytes;
    if (count > 0) {
      bytes.append(chunk.data(), count);
    } else if (errno == EAGAIN) {
      wait_for(STDIN_FILENO, POLLIN, -1);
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
  write_fully(STDERR_FILENO, redraws_ ? "\r" + *line + "\033[K" : *line + "\n");
  bar_shown_ = redraws_;
}

void Console::write_labelled(std::string_view label, std::string_view style,
                             std::string_view line) {
  write_error(styled(style, label) + " " + harmless(line) + "\n");
}

void Console::write_error(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  erase_bar();
  if (std::exchange(mid_line_, false)) write_fully(STDERR_FILENO, "\n");
  write_fully(STDERR_FILENO, bytes);
}

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) write_fully(STDERR_FILENO, "\r\033[K");
}

std::string Console::styled(std::string_view style, std::string_view text) const {
  return colours_ ? fmt::format("\033[{}m{}\033[0m", style, harmless(text)) : harmless(text);
}

}  // namespace minnow::cli
