#include "base/os/terminal.h"

#include <fcntl.h>
#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>

#include "base/environment.h"

namespace minnow::os {
namespace {

int number_of(Stream stream) { return static_cast<int>(stream); }

bool wait_for(Stream stream, short event, int milliseconds) {
  pollfd waiting{number_of(stream), event, 0};
  return poll(&waiting, 1, milliseconds) != 0;
}

template <int kSignal>
void install(void (*handler)(), int flags) {
  static constinit std::atomic<void (*)()> installed{nullptr};
  installed = handler;
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { installed.load()(); };
  action.sa_flags = flags;
  sigaction(kSignal, &action, nullptr);
}

}  // namespace

std::vector<std::string> start_command(int argc, char** argv) {
  // If a standard stream was closed, the next file opened would take its place and be written over.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return {argv + 1, argv + argc};
}

bool is_terminal(Stream stream) { return isatty(number_of(stream)) != 0; }

bool takes_escapes(Stream stream) { return is_terminal(stream) && environment("TERM") != "dumb"; }

std::optional<int> terminal_columns(Stream stream) {
  winsize size{};
  if (ioctl(number_of(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

bool write_stream(Stream stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(number_of(stream), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      wait_for(stream, POLLOUT, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool wait_for_input(int milliseconds) { return wait_for(Stream::kInput, POLLIN, milliseconds); }

int64_t read_input(std::span<char> into) {
  for (;;) {
    const ssize_t count = read(STDIN_FILENO, into.data(), into.size());
    if (count >= 0) return count;
    if (errno != EAGAIN) return errno == EBADF ? 0 : -1;
    if (pollfd waiting{STDIN_FILENO, POLLIN, 0}; poll(&waiting, 1, -1) < 0) return -1;
  }
}

std::string_view end_of_input_keys() { return "Ctrl-D"; }

std::string_view null_device() { return "/dev/null"; }

struct RawKeys::Saved {
  termios modes{};
};

RawKeys::RawKeys() {
  termios modes{};
  if (tcgetattr(STDIN_FILENO, &modes) != 0) return;
  saved_ = std::make_unique<Saved>(Saved{modes});
  modes.c_lflag &= ~(ICANON | ECHO | ISIG | IEXTEN);
  modes.c_iflag &= ~ICRNL;
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

RawKeys::~RawKeys() {
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &saved_->modes);
}

// Containers often have no locale set.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) == nullptr) continue;
    if (std::string_view(nl_langinfo(CODESET)) == "UTF-8") return;
  }
}

// Without SA_RESTART, so that a wait for input ends too.
void on_interrupt(void (*handler)()) { install<SIGINT>(handler, 0); }

void on_termination(void (*handler)()) { install<SIGTERM>(handler, SA_RESTART); }

void exit_at_once(int code) { _exit(code); }

}  // namespace minnow::os
