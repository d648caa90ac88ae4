#include "server/router.h"

#include <array>
#include <new>

#include "base/ascii.h"
#include "base/json.h"
#include "server/page.h"
#include "server/status_routes.h"

namespace minnow::server {
namespace {

constexpr int kClientLeft = 499;  // nginx's status for it; it is logged and never sent.
constexpr std::string_view kOtherRoute = "other";

struct Route {
  std::string_view method;
  std::string_view path;  // One that ends with a slash stands for all below it.
  void (*serve)(Call&, const Field&);
  Dialect dialect = Dialect::kOpenAi;
  bool needs_key = true;
  bool takes_forms = false;
};

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", chat_completions},
    {"POST", "/v1/completions", completions},
    {"POST", "/v1/responses", responses, Dialect::kResponses},
    {"POST", "/v1/messages", anthropic_messages, Dialect::kAnthropic},
    {"POST", "/v1/messages/count_tokens", anthropic_count_tokens, Dialect::kAnthropic},
    {"POST", "/v1/images/generations", image_generations},
    {"POST", "/v1/images/edits", image_edits, Dialect::kOpenAi, true, true},
    {"POST", "/v1/embeddings", embeddings},
    {"POST", "/v1/rerank", rerank},
    {"GET", "/v1/models", list_models},
    {"GET", kModelPath, show_model},
    {"GET", "/metrics", show_metrics},
    {"GET", "/health", show_health, Dialect::kOpenAi, false},
});

const Route* find_route(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path)
      return &route;
  }
  return nullptr;
}

Refusal no_such_route(const RequestHead& head) {
  std::string paths;
  for (const Route& route : kRoutes) {
    if (!route.path.ends_with('/')) paths += fmt::format(" {}", route.path);
  }
  return {404, fmt::format("there is no route {:.100}; there are:{}", head.path, paths),
          "unknown_url"};
}

/// What the client is told of the exception being handled. ClientGone goes on its way.
Refusal current_refusal(const ServerOptions& options, const PathHider& paths) {
  const auto told = [&](int status, const std::exception& cause, const char* code = nullptr) {
    // The reason for any other may quote the request.
    if (status == 500) options.warn(cause.what());
    return Refusal(status, paths.without_paths(cause.what()), code);
  };
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal.status < 500 ? refusal : told(refusal.status, refusal, refusal.code);
  } catch (const engine::Unavailable& reason) {
    using Cause = engine::Unavailable::Cause;
    if (reason.cause == Cause::kQueueFull) return too_busy(reason.what());
    if (reason.cause == Cause::kStopping) return shutting_down();
    return told(reason.cause == Cause::kForNow ? 503 : 500, reason);
  } catch (const ClientGone&) {
    throw;
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code == ErrorCode::kContextFull) return told(400, error, "context_length_exceeded");
    if (code == ErrorCode::kOutOfMemory) return told(503, error);
    const bool callers = code == ErrorCode::kInvalidArgument || code == ErrorCode::kUnsupported;
    return told(callers ? 400 : 500, error);
  } catch (const std::bad_alloc&) {
    return {503, "out of memory"};
  } catch (const std::exception& error) {
    return told(500, error);
  }
}

// The body is read last, so that one who is refused need not send it.
void dispatch(Call& call, const Route* route, const Access& access) {
  Exchange& exchange = call.exchange;
  const RequestHead& head = exchange.head();
  access.check_site(exchange);
  if (head.method == "OPTIONS") return answer_preflight(exchange);
  if (route == nullptr && serve_page(exchange)) return;
  if (route == nullptr) throw no_such_route(head);
  if (route->needs_key) call.key = access.check_key(head);
  if (head.method != route->method) {
    exchange.set_header("Allow", route->method);
    throw Refusal(405, fmt::format("{} takes only {}", route->path, route->method));
  }
  const std::string encoding = lower_case(head.header("content-encoding"));
  if (!encoding.empty() && encoding != "identity") {
    throw Refusal(415, "a compressed body is not supported");
  }
  route->serve(call, call.read_body(route->takes_forms));
}

/// Returns the status that the request came to, even if a stream had begun with another.
int attempt(Call& call, const Route* route, const Access& access, const PathHider& paths) {
  try {
    dispatch(call, route, access);
    return call.exchange.status();
  } catch (...) {
    call.release_body();
    const Refusal refusal = current_refusal(call.service.options, paths);
    call.refuse(refusal);
    return refusal.status;
  }
}

// Only the server's own words are logged: a path or a method could hold anything.
void record(const Call& call, const Route* route, int status) {
  const std::string_view name = route != nullptr ? route->path : kOtherRoute;
  call.service.metrics.count_request(name, status);
  const bool routine = status < 400 && call.exchange.head().method != "POST";
  if (routine || (route == nullptr && status == 404 && call.exchange.head().method == "GET"))
    return;
  call.service.options.log(fmt::format("{} {} {:.2f} s{}{}", status, name, call.clock.seconds(),
                                       call.summary.empty() ? "" : ", ", call.summary));
}

}  // namespace

void Router::handle(Exchange& exchange) {
  const RequestHead& head = exchange.head();
  const Route* route = find_route(head.path);
  Dialect dialect = route != nullptr ? route->dialect : Dialect::kOpenAi;
  if (head.method == "GET" && !head.header("anthropic-version").empty())
    dialect = Dialect::kAnthropic;
  Call call(exchange, service_, dialect);
  exchange.set_header("Cache-Control", "no-store");
  exchange.set_header("X-Content-Type-Options", "nosniff");
  try {
    record(call, route, attempt(call, route, access_, paths_));
  } catch (const ClientGone&) {
    record(call, route, kClientLeft);
    throw;
  }
}

void Router::refuse(Exchange& exchange, const Refusal& refusal) {
  Call call(exchange, service_, Dialect::kOpenAi);
  record(call, nullptr, refusal.status);
  call.refuse(refusal);
}

}  // namespace minnow::server
