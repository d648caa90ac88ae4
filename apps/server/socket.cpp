#include "server/socket.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace minnow::server {
namespace {

bool may_retry() { return errno == EAGAIN || errno == EINTR; }

void set_option(int descriptor, int level, int option, int value) {
  setsockopt(descriptor, level, option, &value, sizeof value);
}

std::pair<std::string, int> local_end(int descriptor) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  MINNOW_ASSERT(getsockname(descriptor, address, &size) == 0);
  MINNOW_ASSERT(getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                            NI_NUMERICHOST | NI_NUMERICSERV) == 0);
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  fcntl(descriptor, F_SETFL, O_NONBLOCK);
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::listen(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int fault = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw Error(ErrorCode::kIo, "cannot listen on \"{}\": {}", host, gai_strerror(fault));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // Of a name's addresses, IPv4 is the one that every client tries.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;

  if (const int descriptor = socket(chosen->ai_family, SOCK_STREAM, 0); descriptor >= 0) {
    Socket listener(descriptor);
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(descriptor, chosen->ai_addr, chosen->ai_addrlen) == 0 &&
        ::listen(descriptor, SOMAXCONN) == 0) {
      return listener;
    }
  }
  const int fault = errno;
  throw Error(ErrorCode::kIo, "cannot listen on {} port {}: {}{}", host, port,
              std::generic_category().message(fault),
              fault == EADDRINUSE ? "; choose another with --port" : "");
}

std::string Socket::address() const { return local_end(descriptor_).first; }

int Socket::port() const { return local_end(descriptor_).second; }

bool Socket::await(short events, Clock::time_point deadline) const {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd watched{descriptor_, events, 0};
    const int ready = poll(&watched, 1, static_cast<int>(std::max<int64_t>(left, 0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

std::optional<Socket> Socket::accept(Clock::time_point deadline) const {
  if (!await(POLLIN, deadline)) return std::nullopt;
  const int descriptor = ::accept(descriptor_, nullptr, nullptr);
  if (descriptor < 0) {
    if (errno == EMFILE || errno == ENFILE) std::this_thread::sleep_until(deadline);
    return std::nullopt;
  }
  set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
  return Socket(descriptor);
}

std::optional<size_t> Socket::read(std::span<char> into, Clock::time_point deadline) const {
  do {
    const ssize_t count = recv(descriptor_, into.data(), into.size(), 0);
    if (count >= 0 || !may_retry()) return std::max<ssize_t>(count, 0);
  } while (await(POLLIN, deadline));
  return std::nullopt;
}

bool Socket::write(std::string_view& bytes, Clock::time_point deadline) const {
  do {
    const ssize_t count = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && !may_retry()) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  } while (!bytes.empty() && await(POLLOUT, deadline));
  return true;
}

bool Socket::peer_has_closed() const {
#ifdef POLLRDHUP
  return await(POLLRDHUP, Clock::now());  // Unlike a peek, it sees past bytes that are unread.
#else
  char byte = 0;
  const ssize_t count = recv(descriptor_, &byte, 1, MSG_PEEK);
  return count == 0 || (count < 0 && !may_retry());
#endif
}

void Socket::end_writing() const { shutdown(descriptor_, SHUT_WR); }

}  // namespace minnow::server
