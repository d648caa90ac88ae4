#include "server/router.h"

#include <array>
#include <new>

#include "base/ascii.h"
#include "base/json.h"
#include "server/ollama.h"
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
  bool manages_models = false;  // Whether it changes what is on the disk.
};

constexpr Route managing(Route route) {
  route.manages_models = true;
  return route;
}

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
    {"GET", "/v1/models/", show_model},
    {"POST", "/infill", infill},
    {"POST", "/tokenize", tokenize},
    {"POST", "/detokenize", detokenize},
    {"POST", "/api/chat", ollama_chat, Dialect::kOllama},
    {"POST", "/api/generate", ollama_generate, Dialect::kOllama},
    {"POST", "/api/embed", ollama_embed, Dialect::kOllama},
    {"POST", "/api/embeddings", ollama_embeddings, Dialect::kOllama},
    {"POST", "/api/show", ollama_show, Dialect::kOllama},
    {"GET", "/api/tags", ollama_tags, Dialect::kOllama},
    {"GET", "/api/ps", ollama_ps, Dialect::kOllama},
    {"GET", "/api/version", ollama_version, Dialect::kOllama},
    managing({"POST", "/api/pull", ollama_pull, Dialect::kOllama}),
    managing({"DELETE", "/api/delete", ollama_delete, Dialect::kOllama}),
    {"GET", "/api/catalogue", list_catalogue, Dialect::kOllama},
    {"GET", "/metrics", show_metrics},
    {"GET", "/health", show_health, Dialect::kOpenAi, false},
});

/// A path may leave out the version.
const Route* find_route(std::string_view path) {
  constexpr std::string_view kVersion = "/v1";
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    std::string_view wanted = route.path;
    if (wanted.starts_with(kVersion) && !path.starts_with(kVersion)) {
      wanted.remove_prefix(kVersion.size());
    }
    if (wanted.ends_with('/') ? path.starts_with(wanted) : path == wanted) return &route;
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
Refusal current_refusal(const Route* route, const Service& service) {
  const auto told = [&](int status, const std::exception& cause, const char* code = nullptr) {
    // The reason for any other may quote the request.
    if (status == 500) service.options.warn(cause.what());
    return Refusal(status, service.paths.without_paths(cause.what()), code);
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
    if (route != nullptr && route->manages_models) {
      if (code == ErrorCode::kNotFound) return told(404, error);
      if (code == ErrorCode::kNetwork) return told(502, error);
    }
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
  const std::string_view bar = access.bar_to_managing(exchange);
  call.may_manage = bar.empty();
  if (route->manages_models && !call.may_manage) {
    throw Refusal(403, fmt::format("models cannot be pulled or deleted: {}", bar));
  }
  const std::string encoding = lower_case(head.header("content-encoding"));
  if (!encoding.empty() && encoding != "identity") {
    throw Refusal(415, "a compressed body is not supported");
  }
  route->serve(call, call.read_body(route->takes_forms));
}

/// Returns the status that the request came to, even if a stream had begun with another.
int attempt(Call& call, const Route* route, const Access& access) {
  try {
    dispatch(call, route, access);
    return call.exchange.status();
  } catch (...) {
    call.release_body();
    const Refusal refusal = current_refusal(route, call.service);
    call.refuse(refusal);
    return refusal.status;
  }
}

// Only the server's own words are logged: a path or a method could hold anything.
void record(const Call& call, const Route* route, int status) {
  const std::string_view name = route != nullptr ? route->path : kOtherRoute;
  call.service.metrics.count_request(name, status);
  const std::string& method = call.exchange.head().method;
  const bool routine = status < 400 && method != "POST" && method != "DELETE";
  if (routine || (route == nullptr && status == 404 && method == "GET")) return;
  call.service.options.log(fmt::format("{} {} {:.2f} s{}{}", status, name, call.clock.seconds(),
                                       call.summary.empty() ? "" : ", ", call.summary));
}

}  // namespace

void Router::handle(Exchange& exchange) {
  const RequestHead& head = exchange.head();
  const Route* route = find_route(head.path);
  Dialect dialect = head.path.starts_with("/api/") ? Dialect::kOllama : Dialect::kOpenAi;
  if (route != nullptr) dialect = route->dialect;
  if (head.method == "GET" && !head.header("anthropic-version").empty())
    dialect = Dialect::kAnthropic;
  Call call(exchange, service_, dialect);
  exchange.set_header("Cache-Control", "no-store");
  exchange.set_header("X-Content-Type-Options", "nosniff");
  try {
    record(call, route, attempt(call, route, access_));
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
