#include "server/socket.h"

#include <algorithm>
#include <asio/ip/tcp.hpp>
#include <asio/thread_pool.hpp>
#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/network.h"

namespace minnow::server {
namespace {

using Tcp = asio::ip::tcp;

/// False if the deadline passes first.
template <typename Waitable>
bool await_ready(Waitable& socket, asio::socket_base::wait_type what, Clock::time_point deadline) {
  if (Clock::now() >= deadline) return false;
  std::promise<void> promise;
  const std::future<void> ready = promise.get_future();
  // A fault counts as ready, and the next use of the socket reports it.
  socket.async_wait(what, [done = std::move(promise)](const std::error_code& /*fault*/) mutable {
    done.set_value();
  });
  if (ready.wait_until(deadline) == std::future_status::ready) return true;
  socket.cancel();
  return false;
}

Tcp::endpoint endpoint_of(asio::thread_pool& events, const std::string& host, int port) {
  std::error_code fault;
  const auto found = Tcp::resolver(events).resolve(host, std::to_string(port), fault);
  if (host.empty()) fault = asio::error::host_not_found;  // Asio would take it for loopback.
  if (fault) throw Error(ErrorCode::kIo, "cannot listen on \"{}\": {}", host, fault.message());
  // Of a name's addresses, IPv4 is the one that every client tries.
  const auto v4 = std::find_if(found.begin(), found.end(),
                               [](const auto& one) { return one.endpoint().address().is_v4(); });
  return (v4 != found.end() ? v4 : found.begin())->endpoint();
}

}  // namespace

bool is_address(const std::string& host) {
  std::error_code fault;
  (void)asio::ip::make_address(host, fault);
  return !fault && host.find('%') == std::string::npos;  // Asio takes any text for a zone.
}

/// Of the two ends, a listener opens one and a connection the other.
struct Socket::Parts {
  explicit Parts(std::shared_ptr<asio::thread_pool> shared)
      : events(std::move(shared)), acceptor(*events), stream(*events) {}

  std::shared_ptr<asio::thread_pool> events;
  Tcp::acceptor acceptor;
  Tcp::socket stream;
};

Socket::Socket() = default;
Socket::Socket(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Socket::Socket(Socket&& other) noexcept = default;
Socket& Socket::operator=(Socket&& other) noexcept = default;
Socket::~Socket() = default;

Socket Socket::listen(const std::string& host, int port) {
  try {
    auto parts = std::make_unique<Parts>(std::make_shared<asio::thread_pool>(1));
    const Tcp::endpoint endpoint = endpoint_of(*parts->events, host, port);
    parts->acceptor.open(endpoint.protocol());
    os::prepare_listener(static_cast<intptr_t>(parts->acceptor.native_handle()));
    parts->acceptor.bind(endpoint);
    parts->acceptor.listen();
    parts->acceptor.non_blocking(true);
    return Socket(std::move(parts));
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kIo, "cannot listen on {} port {}: {}{}", host, port,
                error.code().message(),
                error.code() == asio::error::address_in_use ? "; choose another with --port" : "");
  }
}

std::string Socket::address() const {
  return parts_->acceptor.local_endpoint().address().to_string();
}

int Socket::port() const { return parts_->acceptor.local_endpoint().port(); }

std::string Socket::peer_address() const {
  std::error_code fault;
  const Tcp::endpoint peer = parts_->stream.remote_endpoint(fault);
  return fault ? std::string() : peer.address().to_string();
}

std::optional<Socket> Socket::accept(Clock::time_point deadline) const {
  auto accepted = std::make_unique<Parts>(parts_->events);
  std::error_code fault;
  Tcp::acceptor& acceptor = parts_->acceptor;
  intptr_t socket = -1;
  do {  // Asio's own accept() makes a call that Android forbids.
    socket = os::accept_connection(static_cast<intptr_t>(acceptor.native_handle()), fault);
  } while (fault == std::errc::operation_would_block &&
           await_ready(acceptor, Tcp::acceptor::wait_read, deadline));
  if (!fault) accepted->stream.assign(acceptor.local_endpoint().protocol(), socket, fault);
  if (!fault) accepted->stream.non_blocking(true, fault);
  if (fault) {
    // A lack of descriptors or memory would otherwise make the caller spin.
    if (fault != std::errc::connection_aborted) std::this_thread::sleep_until(deadline);
    return std::nullopt;
  }
  accepted->stream.set_option(Tcp::no_delay(true), fault);
  return Socket(std::move(accepted));
}

std::optional<size_t> Socket::read(std::span<char> into, Clock::time_point deadline) const {
  do {
    std::error_code fault;
    const size_t count = parts_->stream.read_some(asio::buffer(into.data(), into.size()), fault);
    if (fault != asio::error::would_block) return count;
  } while (await_ready(parts_->stream, Tcp::socket::wait_read, deadline));
  return std::nullopt;
}

bool Socket::write(std::string_view& bytes, Clock::time_point deadline) const {
  do {
    std::error_code fault;
    bytes.remove_prefix(parts_->stream.write_some(asio::buffer(bytes.data(), bytes.size()), fault));
    if (fault && fault != asio::error::would_block) return false;
  } while (!bytes.empty() && await_ready(parts_->stream, Tcp::socket::wait_write, deadline));
  return true;
}

void Socket::end_writing() const {
  std::error_code ignored;
  parts_->stream.shutdown(Tcp::socket::shutdown_send, ignored);
}

}  // namespace minnow::server
