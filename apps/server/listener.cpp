#include "server/listener.h"

#include <fmt/core.h>

#include <chrono>

namespace minnow::server {
namespace {

constexpr double kAcceptSeconds = 0.1;

bool has_ended(const std::future<void>& connection) {
  return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

Listener::Listener(Socket socket, HttpHandler& handler, const HttpLimits& limits)
    : socket_(std::move(socket)),
      shared_{.handler = handler, .limits = limits},
      acceptor_([this] { accept_connections(); }) {}

Listener::~Listener() {
  drain(0);
  shared_.stopping = true;
  connections_.clear();
}

void Listener::drain(double seconds) {
  const Clock::time_point deadline = after(seconds);
  shared_.draining = true;
  if (acceptor_.joinable()) acceptor_.join();
  socket_ = {};
  for (const std::future<void>& connection : connections_) connection.wait_until(deadline);
}

void Listener::accept_connections() {
  while (!shared_.draining) {
    std::optional<Socket> socket = socket_.accept(after(kAcceptSeconds));
    connections_.remove_if(has_ended);
    try {
      if (socket) start(std::move(*socket));
    } catch (const std::exception&) {
      continue;  // Its client has gone, or there is no thread for it. The next may fare better.
    }
  }
}

void Listener::start(Socket socket) {
  const int limit = shared_.limits.connections;
  if (std::ssize(connections_) >= limit) {
    return turn_away(socket, shared_, too_busy(fmt::format("{} connections are open", limit)));
  }
  // Whatever a connection throws ends only that one: it stays in the future, unread.
  connections_.push_back(
      std::async(std::launch::async, [this, given = std::move(socket)]() mutable {
        const Socket own = std::move(given);  // So that it closes now, and not with the future.
        serve_connection(own, shared_);
      }));
}

}  // namespace minnow::server
