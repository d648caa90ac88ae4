#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "server/refusal.h"
#include "server/socket.h"

// HTTP/1.1 on one connection.

namespace minnow::server {

struct HttpLimits {
  int connections = 512;
  uint32_t head_bytes = 32 << 10;
  int64_t body_bytes = 32 << 20;
  int64_t all_bodies_bytes = 512 << 20;  // Of the requests in progress together.
  double head_seconds = 10;              // From its first byte.
  double stall_seconds = 30;             // With no byte of a body or of a response moving.
  int64_t least_body_rate = 16 << 10;    // Bytes a second, once `stall_seconds` have passed.
  double idle_seconds = 75;              // Between requests; longer than proxies wait.
};

struct RequestHead {
  std::string method;  // GET for a HEAD request, whose response then loses its body.
  std::string path;    // Starts with "/". Percent-decoded, and without the query.
  /// By lower-case name. Repeated ones are joined with commas.
  std::map<std::string, std::string, std::less<>> headers;

  /// Empty if it is absent.
  [[nodiscard]] std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

/// One request and its response. Reading and writing block, and throw ClientGone.
class Exchange {
 public:
  virtual ~Exchange() = default;

  [[nodiscard]] virtual const RequestHead& head() const = 0;
  /// As Socket::peer_address().
  [[nodiscard]] virtual std::string peer_address() const = 0;
  /// At most once. Only now is a client that waits for `100 Continue` told to go on. A body beyond
  /// the limits throws Refusal.
  [[nodiscard]] virtual std::string read_body() = 0;

  /// For the response to come. The value holds no line break.
  virtual void set_header(std::string_view name, std::string_view value) = 0;
  virtual void respond(int status, std::string_view media_type, std::string_view body) = 0;
  /// A response of 200 whose body is what write() is given until the handler returns.
  virtual void start_stream(std::string_view media_type) = 0;
  virtual void write(std::string_view bytes) = 0;
  /// 0 until a response has been started.
  [[nodiscard]] virtual int status() const = 0;

  /// Throws ClientGone if the client has left, and Refusal if the server cannot wait any longer.
  virtual void check_wanted() = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Must respond, unless it throws ClientGone.
  virtual void handle(Exchange& exchange) = 0;
  /// The same for what never became a request; its head is empty.
  virtual void refuse(Exchange& exchange, const Refusal& refusal) = 0;
};

/// What the connections of one server have in common.
struct HttpShared {
  HttpHandler& handler;
  HttpLimits limits;
  std::atomic<bool> draining{false};  // No further request is read.
  std::atomic<bool> stopping{false};  // Those in progress are refused too.
  std::atomic<int64_t> body_bytes{0};
};

/// Answers requests until either side closes. May throw ClientGone.
void serve_connection(const Socket& socket, HttpShared& shared);

/// Answers without reading a request. May throw ClientGone.
void turn_away(const Socket& socket, HttpShared& shared, const Refusal& refusal);

}  // namespace minnow::server
