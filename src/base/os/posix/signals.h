#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace minnow::os {

/// Keeps the terminal's signals from the calling thread. libedit's handler of them crashes if it
/// runs on another thread while the main one finishes a line.
inline void refuse_terminal_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH}) {
    sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace minnow::os
