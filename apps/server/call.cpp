#include "server/call.h"

#include <ctime>
#include <random>

#include "base/json.h"

namespace minnow::server {
namespace {

const char* error_type(int status, Dialect dialect) {
  const bool anthropic = dialect == Dialect::kAnthropic;
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404 && anthropic) return "not_found_error";
  if (status == 413 && anthropic) return "request_too_large";
  if (status == 429) return "rate_limit_error";
  if (status < 500) return "invalid_request_error";
  return anthropic ? "api_error" : "server_error";
}

Json error_body(const Refusal& refusal, Dialect dialect) {
  return {{"message", refusal.what()},
          {"type", error_type(refusal.status, dialect)},
          {"param", refusal.field.empty() ? Json() : Json(refusal.field)},
          {"code", refusal.code == nullptr ? Json() : Json(refusal.code)}};
}

}  // namespace

void Call::respond(const Json& body, int status) {
  exchange.respond(status, "application/json", dump_json(body));
}

void Call::start_stream() {
  exchange.set_header("X-Accel-Buffering", "no");  // For nginx.
  exchange.start_stream("text/event-stream; charset=utf-8");
  keep_alive_due_ = after(service.options.keep_alive_seconds);
}

void Call::send(const Json& data) {
  if (const auto type = data.find("type"); type != data.end()) {
    unsent_ += fmt::format("event: {}\n", type->get_ref<const std::string&>());
  }
  unsent_ += fmt::format("data: {}\n\n", dump_json(data));
}

void Call::send_done() { unsent_ += "data: [DONE]\n\n"; }

void Call::keep_up() {
  if (exchange.status() != 0 && unsent_.empty() && Clock::now() >= keep_alive_due_) {
    if (dialect_ == Dialect::kAnthropic) {
      send({{"type", "ping"}});
    } else {
      unsent_ = ": keep-alive\n\n";
    }
  }
  flush();
  exchange.check_wanted();
}

void Call::flush() {
  if (unsent_.empty()) return;
  exchange.write(std::exchange(unsent_, {}));
  keep_alive_due_ = after(service.options.keep_alive_seconds);
}

void Call::refuse(const Refusal& refusal) {
  const bool streaming = exchange.status() != 0;
  const Json error = error_body(refusal, dialect_);
  Json body = Json::object();
  // The Responses API's error event has the fields at its top; the SDK raises on `error`.
  if (streaming && dialect_ == Dialect::kResponses) body = error;
  if (!body.empty() || dialect_ == Dialect::kAnthropic) body["type"] = "error";
  body["error"] = error;
  if (streaming) {
    send(body);
    return flush();
  }
  const int status = refusal.status;
  if (status == 401) exchange.set_header("WWW-Authenticate", "Bearer");
  if (status == 429 || status == 503) exchange.set_header("Retry-After", "1");
  if (status == 500) exchange.set_header("X-Should-Retry", "false");
  respond(body, status);
}

std::string random_id(std::string_view prefix) {
  thread_local std::random_device source;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, source(), source(), source());
}

int64_t unix_seconds() { return std::time(nullptr); }

}  // namespace minnow::server
