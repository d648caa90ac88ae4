#include "cli/interrupt.h"

#include "base/os/terminal.h"

namespace minnow::cli {
namespace {

constinit CancelToken token;
constinit std::atomic<bool> second_exits{true};

void take_interrupt() {
  if (token.cancelled() && second_exits) os::exit_at_once(kExitInterrupted);
  token.cancel();
}

}  // namespace

void install_signal_handlers() { os::on_interrupt(take_interrupt); }

CancelToken& interruption() { return token; }

void exit_on_second_interrupt(bool exit) { second_exits = exit; }

}  // namespace minnow::cli
