#include "cli/interrupt.h"

#include <unistd.h>

#include <csignal>

namespace minnow::cli {
namespace {

constinit CancelToken token;
constinit std::atomic<bool> second_exits{true};

void on_interrupt(int /*signal*/) {
  if (token.cancelled() && second_exits) _exit(kExitInterrupted);
  token.cancel();
}

}  // namespace

void install_signal_handlers() {
  // Without SA_RESTART, so that a wait for input ends too.
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

CancelToken& interruption() { return token; }

void exit_on_second_interrupt(bool exit) { second_exits = exit; }

}  // namespace minnow::cli
