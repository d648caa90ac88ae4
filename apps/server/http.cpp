#include "server/http.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <limits>
#include "base/ascii.h"

namespace minnow::server {
namespace {

namespace beast = boost::beast;

constexpr double kStopCheckSeconds = 0.1;
constexpr double kLingerSeconds = 2;
constexpr size_t kMaxReadAheadBytes = 256 << 10;

std::string decoded_path(std::string_view target) {
  return percent_decoded(target.substr(0, target.find('?')));
}

/// A socket with the bytes that were read from it and not yet parsed.
class Connection {
 public:
  Connection(const Socket& socket, HttpShared& shared) : socket(socket), shared(shared) {}

  /// False if nothing came by the deadline, or before `give_up` was set.
  [[nodiscard]] bool receive(Clock::time_point deadline, const std::atomic<bool>& give_up) {
    std::array<char, 64 << 10> bytes;
    while (!give_up && Clock::now() < deadline) {
      const auto count = socket.read(bytes, std::min(deadline, after(kStopCheckSeconds)));
      if (!count) continue;
      if (*count == 0) throw ClientGone();
      unparsed.append(bytes.data(), *count);
      return true;
    }
    return false;
  }

  /// It does not wait. The end of a connection lies behind any further requests, so those are read.
  [[nodiscard]] bool peer_has_closed() {
    std::array<char, 4 << 10> bytes;
    while (unparsed.size() < kMaxReadAheadBytes) {
      const auto count = socket.read(bytes, Clock::now());
      if (!count || *count == 0) return count.has_value();
      unparsed.append(bytes.data(), *count);
    }
    return false;
  }

  [[nodiscard]] bool await_request() {
    const Clock::time_point deadline = after(shared.limits.idle_seconds);
    do {
      unparsed.erase(0, unparsed.find_first_not_of("\r\n"));  // Some clients end a body with these.
    } while (unparsed.empty() && receive(deadline, shared.draining));
    return !unparsed.empty();
  }

  void send(std::string_view bytes) {
    Clock::time_point deadline = after(shared.limits.stall_seconds);
    while (!bytes.empty()) {
      const size_t before = bytes.size();
      if (!socket.write(bytes, after(kStopCheckSeconds))) throw ClientGone();
      if (bytes.size() < before) deadline = after(shared.limits.stall_seconds);
      if (!bytes.empty() && (shared.stopping || Clock::now() > deadline)) throw ClientGone();
    }
  }

  /// Closing with bytes unread would reset the connection, and the client might lose the response.
  void linger() {
    socket.end_writing();
    const Clock::time_point deadline = after(kLingerSeconds);
    while (receive(deadline, shared.stopping)) unparsed.clear();
  }

  const Socket& socket;
  HttpShared& shared;
  std::string unparsed;
};

class BeastExchange final : public Exchange {
 public:
  explicit BeastExchange(Connection& connection)
      : connection_(connection), shared_(connection.shared), limits_(shared_.limits) {
    parser_.header_limit(limits_.head_bytes);
    parser_.body_limit(std::numeric_limits<uint64_t>::max());
  }
  ~BeastExchange() override { shared_.body_bytes -= counted_bytes_; }

  void read_head() {
    const Clock::time_point deadline = after(limits_.head_seconds);
    // The parser's own limit covers the request line and the fields separately.
    while (connection_.unparsed.find("\r\n\r\n") >= limits_.head_bytes) {
      if (connection_.unparsed.size() >= limits_.head_bytes) {
        throw Refusal(431, fmt::format("the headers are over {} bytes", limits_.head_bytes));
      }
      if (static_cast<uint8_t>(connection_.unparsed[0]) < ' ') {
        throw Refusal(400, "this is not HTTP; the server does not speak TLS");
      }
      receive(deadline);
    }
    if (!parse()) throw Refusal(400, "malformed HTTP request");
    const auto& request = parser_.get();
    if (!request.target().starts_with('/')) throw Refusal(400, "the path must start with /");
    if (request.count(beast::http::field::transfer_encoding) > 0 && !parser_.chunked()) {
      throw Refusal(400, "the only Transfer-Encoding is chunked");
    }
    headers_only_ = request.method() == beast::http::verb::head;
    chunked_ = request.version() >= 11;
    head_.method = headers_only_ ? "GET" : std::string(request.method_string());
    head_.path = decoded_path(request.target());
    for (const auto& field : request) {
      std::string& value = head_.headers[lower_case(field.name_string())];
      value += (value.empty() ? "" : ", ") + std::string(field.value());
    }
  }

  [[nodiscard]] const RequestHead& head() const override { return head_; }

  [[nodiscard]] std::string peer_address() const override {
    return connection_.socket.peer_address();
  }

  [[nodiscard]] std::string read_body() override {
    check_size(parser_.content_length().value_or(0));
    if (!parser_.is_done() && chunked_ && lower_case(head_.header("expect")) == "100-continue") {
      connection_.send("HTTP/1.1 100 Continue\r\n\r\n");
    }
    std::string& body = parser_.get().body();
    const Clock::time_point slack_ends = after(limits_.stall_seconds);
    while (!parser_.is_done()) {
      if (parse()) {
        count_body(std::ssize(body));
        continue;
      }
      if (connection_.unparsed.size() > limits_.head_bytes) {
        throw Refusal(400, "malformed HTTP request: a chunk's header has no end");
      }
      const std::chrono::milliseconds earned(1000 * counted_bytes_ / limits_.least_body_rate);
      receive(std::min<Clock::time_point>(after(limits_.stall_seconds), slack_ends + earned));
    }
    return std::move(body);
  }

  void set_header(std::string_view name, std::string_view value) override {
    response_headers_ += fmt::format("{}: {}\r\n", name, value);
  }

  void respond(int status, std::string_view media_type, std::string_view body) override {
    if (status != 204) set_header("Content-Length", std::to_string(body.size()));
    connection_.send(response_head(status, media_type).append(headers_only_ ? "" : body));
  }

  void start_stream(std::string_view media_type) override {
    streaming_ = true;
    if (chunked_) set_header("Transfer-Encoding", "chunked");
    connection_.send(response_head(200, media_type));
  }

  void write(std::string_view bytes) override {
    if (bytes.empty()) return;
    if (!chunked_) return connection_.send(bytes);
    connection_.send(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes));
  }

  [[nodiscard]] int status() const override { return status_; }

  void check_wanted() override {
    if (connection_.peer_has_closed()) throw ClientGone();
    if (shared_.stopping) throw shutting_down();
  }

  /// Returns whether another request may follow.
  [[nodiscard]] bool finish() {
    if (streaming_ && chunked_) connection_.send("0\r\n\r\n");
    if (!parser_.is_done()) connection_.linger();
    return keeps_alive_;
  }

 private:
  /// False if it needs more bytes.
  [[nodiscard]] bool parse() {
    std::string& bytes = connection_.unparsed;
    if (bytes.empty()) return false;
    beast::error_code fault;
    const size_t used = parser_.put(boost::asio::const_buffer(bytes.data(), bytes.size()), fault);
    bytes.erase(0, used);
    if (fault && fault != beast::http::error::need_more) {
      throw Refusal(400, "malformed HTTP request: " + fault.message());
    }
    return used > 0;
  }

  void receive(Clock::time_point deadline) {
    if (connection_.receive(deadline, shared_.stopping)) return;
    throw shared_.stopping ? shutting_down() : Refusal(408, "the request came too slowly");
  }

  void check_size(uint64_t bytes) const {
    if (std::cmp_less_equal(bytes, limits_.body_bytes)) return;
    throw Refusal(413, fmt::format("the body is over {} bytes", limits_.body_bytes),
                  "request_too_large");
  }

  void count_body(int64_t bytes) {
    check_size(bytes);
    const int64_t more = bytes - std::exchange(counted_bytes_, bytes);
    if (shared_.body_bytes.fetch_add(more) + more > limits_.all_bodies_bytes) {
      throw too_busy("too many large requests are in progress");
    }
  }

  [[nodiscard]] std::string response_head(int status, std::string_view media_type) {
    status_ = status;
    keeps_alive_ = chunked_ && parser_.is_done() && parser_.keep_alive() && !shared_.draining;
    if (!keeps_alive_) set_header("Connection", "close");
    if (!media_type.empty()) set_header("Content-Type", media_type);
    const std::string_view reason = obsolete_reason(beast::http::int_to_status(status));
    return fmt::format("HTTP/1.1 {} {}\r\n{}\r\n", status, reason, response_headers_);
  }

  Connection& connection_;
  HttpShared& shared_;
  const HttpLimits& limits_;
  beast::http::request_parser<beast::http::string_body> parser_;
  RequestHead head_;
  int64_t counted_bytes_ = 0;
  bool headers_only_ = false;
  bool chunked_ = false;  // Whether the client knows HTTP/1.1.

  std::string response_headers_;
  int status_ = 0;
  bool streaming_ = false;
  bool keeps_alive_ = false;
};

bool serve_request(Connection& connection) {
  BeastExchange exchange(connection);
  try {
    exchange.read_head();
  } catch (const Refusal& refusal) {
    connection.shared.handler.refuse(exchange, refusal);
    return exchange.finish();
  }
  connection.shared.handler.handle(exchange);
  return exchange.finish();
}

}  // namespace

void serve_connection(const Socket& socket, HttpShared& shared) {
  Connection connection(socket, shared);
  while (connection.await_request() && serve_request(connection)) {
  }
}

void turn_away(const Socket& socket, HttpShared& shared, const Refusal& refusal) {
  Connection connection(socket, shared);
  BeastExchange exchange(connection);
  shared.handler.refuse(exchange, refusal);
  connection.linger();
}

}  // namespace minnow::server
