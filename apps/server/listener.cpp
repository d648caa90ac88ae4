#include "server/listener.h"

#include <fmt/core.h>

#include <chrono>

#include "base/os/processor.h"

namespace minnow::server {
namespace {

constexpr double kAcceptSeconds = 0.1;
constexpr size_t kMostTurnedAway = 64;  // At a time; any more are closed without a word.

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
  turned_away_.clear();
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
    turned_away_.remove_if(has_ended);
    try {
      if (socket) start(std::move(*socket));
    } catch (const std::exception&) {
      continue;  // There is no thread for it. The next may fare better.
    }
  }
}

void Listener::start(Socket socket) {
  const int limit = shared_.limits.connections;
  const bool full = std::ssize(connections_) >= limit;
  if (full && turned_away_.size() >= kMostTurnedAway) return;
  auto serve = [this, full, limit, given = std::move(socket)]() mutable {
    const Socket own = std::move(given);  // So that it closes now, and not with the future.
    if (!full) return os::with_deep_stack([&] { serve_connection(own, shared_); });
    turn_away(own, shared_, too_busy(fmt::format("{} connections are open", limit)));
  };
  // Whatever a connection throws ends only that one: it stays in the future, unread.
  (full ? turned_away_ : connections_).push_back(std::async(std::launch::async, std::move(serve)));
}

}  // namespace minnow::server
