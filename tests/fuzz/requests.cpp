// The server, from a connection's bytes to its response.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "fuzz/targets.h"
#include "models/tiny_model.h"
#include "server/router.h"

namespace minnow::fuzz {
namespace {

using server::Exchange;

/// Checks each response. The client has already closed its end, which this hides from the routes.
class CheckedExchange final : public Exchange {
 public:
  explicit CheckedExchange(Exchange& inner) : inner_(inner) {}

  [[nodiscard]] const server::RequestHead& head() const override { return inner_.head(); }
  // The client is not local, so that no input can download a model or delete one.
  [[nodiscard]] std::string peer_address() const override { return "192.0.2.1"; }
  [[nodiscard]] std::string read_body() override { return inner_.read_body(); }
  void set_header(std::string_view name, std::string_view value) override {
    require(value.find_first_of("\r\n") == std::string_view::npos, value);
    inner_.set_header(name, value);
  }
  void respond(int status, std::string_view media_type, std::string_view body) override {
    require(status != 500 && (media_type != "application/json" || Json::accept(body)), body);
    inner_.respond(status, media_type, body.substr(0, 1000));
  }
  void start_stream(std::string_view media_type) override { inner_.start_stream(media_type); }
  void write(std::string_view bytes) override { inner_.write(bytes.substr(0, 100)); }
  [[nodiscard]] int status() const override { return inner_.status(); }
  void check_wanted() override {}

  // The router would catch an exception.
  static void require(bool holds, std::string_view context) {
    if (holds) return;
    fmt::print(stderr, "a bad response: {}\n", context);
    std::abort();
  }

 private:
  Exchange& inner_;
};

server::ServerOptions tiny_server_options() {
  const test::TinyModel tiny{.family = "qwen3_5",
                             .width = 32,
                             .inner = 32,
                             .heads = 2,
                             .kv_heads = 1,
                             .key_heads = 1,
                             .value_heads = 1,
                             .tower = true};
  server::ServerOptions options{.render_queue = 1};
  options.pool.models.push_back({test::write_tiny_bundle(scratch() / "model", tiny).string(),
                                 {.threads = 1, .context = 1024, .draft = "off"}});
  options.warn = [](std::string_view line) {
    CheckedExchange::require(line.find("internal error") == std::string_view::npos, line);
  };
  // The model is not what is being tested, so it sees only the prompt's first tokens.
  options.adjust_job = [](const Json&, const llm::Model& model, engine::Job& job) {
    job.prompt = llm::ids_prompt(model, std::vector<llm::TokenId>{1});
    job.options.max_tokens = std::min<int64_t>(job.options.max_tokens.value_or(2), 2);
  };
  return options;
}

class TinyServer final : public server::HttpHandler {
 public:
  /// Sends the bytes over a connection to this process's own port, and serves them on this thread.
  void serve(std::string_view bytes) {
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    const linger reset{1, 0};  // Or closed connections would use up the ports.
    setsockopt(client, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    const sockaddr_in address{AF_INET, htons(listener_.port()), {htonl(INADDR_LOOPBACK)}};
    MINNOW_ASSERT(connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
                  0);
    send(client, bytes.data(), bytes.size(), MSG_DONTWAIT);
    shutdown(client, SHUT_WR);
    const server::Socket connection = listener_.accept(server::after(3600)).value();
    server::HttpShared shared{*this, {.stall_seconds = 1}};
    try {
      serve_connection(connection, shared);
    } catch (const server::ClientGone&) {
      // The bytes ended inside a request or between two.
    }
    close(client);
    MINNOW_ASSERT(shared.body_bytes == 0);
  }

  void handle(Exchange& exchange) override {
    CheckedExchange checked(exchange);
    router_.handle(checked);
    MINNOW_ASSERT(exchange.status() != 0);
  }

  void refuse(Exchange& exchange, const server::Refusal& refusal) override {
    CheckedExchange checked(exchange);
    router_.refuse(checked, refusal);
  }

 private:
  const server::ServerOptions options_ = tiny_server_options();
  const server::Socket listener_ = server::Socket::listen("127.0.0.1", 0);
  const server::Access access_{{.origins = {"http://app.test"}}, "127.0.0.1", "127.0.0.1"};
  server::Service service_{options_, {}};
  server::Router router_{service_, access_};
};

}  // namespace

void fuzz_requests(const Parts& parts) {
  must_succeed([&] {
    static TinyServer server;
    if (parts[1].empty()) return server.serve(parts[0]);
    server.serve(
        fmt::format("{}\r\nContent-Length: {}\r\n\r\n{}", parts[0], parts[1].size(), parts[1]));
  });
}

}  // namespace minnow::fuzz
