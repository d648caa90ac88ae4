#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// TCP with deadlines, for threads that block. A call first tries its socket, and if that is not
// ready, sleeps until Asio's one thread, which a listener shares with its connections, says it is.

namespace minnow::server {

using Clock = std::chrono::steady_clock;

[[nodiscard]] inline Clock::time_point after(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

/// Whether `host` is an IPv4 or IPv6 address in numbers.
[[nodiscard]] bool is_address(const std::string& host);

/// One thread at a time may use it.
class Socket {
 public:
  /// `host` is a name or an address; port 0 takes any free one. Throws kIo.
  [[nodiscard]] static Socket listen(const std::string& host, int port);

  Socket();
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  /// Of a listener, in numbers.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] int port() const;
  /// Of a connection's other end, in numbers; empty if that has gone.
  [[nodiscard]] std::string peer_address() const;

  [[nodiscard]] std::optional<Socket> accept(Clock::time_point deadline) const;

  /// The count of bytes: 0 if the peer has closed, and nothing if the deadline passes first.
  [[nodiscard]] std::optional<size_t> read(std::span<char> into, Clock::time_point deadline) const;
  /// Removes from `bytes` those that it could send by the deadline. False if the peer has gone.
  [[nodiscard]] bool write(std::string_view& bytes, Clock::time_point deadline) const;

  void end_writing() const;

 private:
  struct Parts;
  explicit Socket(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace minnow::server
