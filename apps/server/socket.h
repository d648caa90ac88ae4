#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// TCP with deadlines.

namespace minnow::server {

using Clock = std::chrono::steady_clock;

[[nodiscard]] inline Clock::time_point after(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

class Socket {
 public:
  /// `host` is a name or an address; port 0 takes any free one. Throws kIo.
  [[nodiscard]] static Socket listen(const std::string& host, int port);

  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  /// Of this end, in numbers.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] int port() const;

  [[nodiscard]] std::optional<Socket> accept(Clock::time_point deadline) const;

  /// The count of bytes: 0 if the peer has closed, and nothing if the deadline passes first.
  [[nodiscard]] std::optional<size_t> read(std::span<char> into, Clock::time_point deadline) const;
  /// Removes from `bytes` those that it could send by the deadline. False if the peer has gone.
  [[nodiscard]] bool write(std::string_view& bytes, Clock::time_point deadline) const;

  /// It does not wait, and consumes nothing.
  [[nodiscard]] bool peer_has_closed() const;
  void end_writing() const;

 private:
  explicit Socket(int descriptor);
  [[nodiscard]] bool await(short events, Clock::time_point deadline) const;

  int descriptor_ = -1;
};

}  // namespace minnow::server
