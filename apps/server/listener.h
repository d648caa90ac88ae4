#pragma once

#include <atomic>
#include <future>
#include <list>
#include <thread>

#include "server/http.h"

namespace minnow::server {

/// Accepts connections, and serves each on a thread of its own.
class Listener {
 public:
  /// `socket` is listening; `handler` must outlive this.
  Listener(Socket socket, HttpHandler& handler, const HttpLimits& limits);
  /// Refuses the requests in progress, and waits for their handlers.
  ~Listener();

  /// Takes no further requests, and waits this long at most for those in progress.
  void drain(double seconds);

 private:
  void accept_connections();
  void start(Socket socket);

  Socket socket_;
  HttpShared shared_;
  // These are the accepting thread's while it runs.
  std::list<std::future<void>> connections_;
  std::list<std::future<void>> turned_away_;
  std::thread acceptor_;
};

}  // namespace minnow::server
