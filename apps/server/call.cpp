#include "server/call.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "base/content_id.h"
#include "base/memory.h"
#include "base/memory_claims.h"
#include "base/os/process.h"
#include "server/form.h"
#include "server/unread_fields.h"

namespace minnow::server {
namespace {

constexpr int64_t kLargeBodyBytes = 256 << 10;
constexpr int64_t kBodyCopies = 3;  // Made on the way from a body to its prompt.
// Slow senders hold their shares for long, and must not keep others from being read for ever.
constexpr double kMostSecondsUnread = 20;
constexpr size_t kMaxSaltBytes = 1024;
constexpr size_t kMaxIgnoredHeaderBytes = 512;

/// The most that the body can come to; 0 if it will be refused unread.
int64_t announced_bytes(const RequestHead& head, int64_t limit) {
  if (!head.header("transfer-encoding").empty()) return limit;
  const std::string_view digits = head.header("content-length");
  int64_t bytes = 0;
  std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), bytes);
  return bytes <= limit ? bytes : 0;
}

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
  if (dialect == Dialect::kOllama) return refusal.what();
  return {{"message", refusal.what()},
          {"type", error_type(refusal.status, dialect)},
          {"param", refusal.field.empty() ? Json() : Json(refusal.field)},
          {"code", refusal.code == nullptr ? Json() : Json(refusal.code)}};
}

}  // namespace

Service::Service(const ServerOptions& given, const Monitor& monitor)
    : options(given),
      adapters(given.adapters,
               given.pool.others.offline ||
                   std::ranges::any_of(given.pool.models, &engine::ModelRequest::offline),
               monitor),
      models(given.pool, given.log, given.warn, monitor),
      paths(models),
      renders(given.render_queue) {
  if (!given.adapters.adapters && !given.adapters.fast) return;
  engine::PooledModel* painter = models.find("", engine::ModelKind::kImage);
  if (painter == nullptr) {
    throw Error(ErrorCode::kInvalidArgument,
                "--lora and --fast are for an image model, and none is served");
  }
  adapters.check(models.pipeline_of(*painter)->bundle());
}

engine::PooledModel& Service::named_model(std::string_view name) {
  if (engine::PooledModel* model = models.named(name)) return *model;
  std::string ids;
  for (const engine::PooledModel* model : models.models()) {
    ids += (ids.empty() ? "; there are: " : ", ") + model->id;
  }
  throw Refusal(404, fmt::format("model '{:.200}' not found, try pulling it first{}", name, ids),
                "model_not_found", "model");
}

engine::PooledModel& Service::find_model(std::string_view name, engine::ModelKind kind) {
  const std::string_view word = name_of(kind);
  const auto encodes = [](engine::ModelKind of) {
    return of == engine::ModelKind::kEmbedding || of == engine::ModelKind::kReranker;
  };
  // Vectors that are stored under one model's name must not come from another.
  if (const engine::PooledModel* named = models.named(name);
      named != nullptr && named->kind != kind && (encodes(kind) || encodes(named->kind))) {
    throw Refusal(400,
                  fmt::format("{} is of the kind \"{}\", and this route needs the kind \"{}\"",
                              named->id, name_of(named->kind), word),
                  "model_not_supported", "model");
  }
  if (engine::PooledModel* model = models.find(name, kind)) return *model;
  std::string ids;
  for (const engine::PooledModel* model : models.models()) {
    if (model->kind == kind) ids += (ids.empty() ? "" : ", ") + model->id;
  }
  if (ids.empty() && options.pool.offers_cache) {
    throw Refusal(404, fmt::format("there is no {} model yet; `minnow pull` downloads one", word),
                  "model_not_found", "model");
  }
  throw Refusal(
      404,
      ids.empty() ? fmt::format("this server was started with no {} model", word)
                  : fmt::format("there is no {} model \"{:.200}\"; there are: {}", word, name, ids),
      "model_not_found", "model");
}

Field Call::read_body(bool takes_forms) {
  if (exchange.head().method == "GET") return {body_, read_};
  const int64_t bytes = announced_bytes(exchange.head(), service.options.limits.body_bytes);
  if (bytes > kLargeBodyBytes) {
    bytes_share_ = service.large_body_bytes.take(bytes, exchange, kMostSecondsUnread);
  }
  std::string text = exchange.read_body();
  if (std::ssize(text) > kLargeBodyBytes) {
    turn_ = service.large_body_turn.take(1, exchange);
    require_memory(kBodyCopies * std::ssize(text), "the request's body");
  } else {
    bytes_share_.reset();
  }
  const std::string_view type = exchange.head().header("content-type");
  body_ = takes_forms && is_form(type) ? parse_form(type, text) : parse_body(std::move(text));
  return {body_, read_};
}

engine::Engine::Lease Call::acquire(engine::PooledModel& model) {
  if (!turn_ || model.is_loaded) return service.models.acquire(model);
  turn_.reset();
  engine::Engine::Lease lease = service.models.acquire(model);
  turn_ = service.large_body_turn.take(1, exchange);
  return lease;
}

std::string Call::read_cache_scope() {
  const Field salt = Field(body_, read_)["cache_salt"];
  if (salt && salt.text().size() > kMaxSaltBytes) {
    salt.refuse(fmt::format("is over {} bytes", kMaxSaltBytes));
  }
  // Scopes outlast the process with a prompt cache, so they go by the key itself, not by its place.
  return fmt::format("{}:{}", to_hex(ContentHasher().add(key).finish()), salt.text_or(""));
}

void Call::check_unread(std::span<const std::string> skipped) {
  const Field body(body_, read_);
  std::vector<std::string> names =
      dialect_ == Dialect::kOllama ? unread_fields(body, read_) : check_unread_fields(body, read_);
  names.insert(names.end(), skipped.begin(), skipped.end());
  std::string listed;
  for (const std::string& name : names) {
    if (listed.size() > kMaxIgnoredHeaderBytes) break;
    listed += (listed.empty() ? "" : ", ") + name.substr(0, 60);
  }
  std::ranges::replace_if(listed, [](char c) { return c < ' ' || c > '~'; }, '?');
  if (!listed.empty()) exchange.set_header("Minnow-Ignored", listed);
}

void Call::release_body() {
  body_ = Json::object();
  if (turn_) return_freed_memory();
  turn_.reset();
  bytes_share_.reset();
}

void Call::respond(const Json& body, int status) {
  exchange.respond(status, "application/json", dump_json(body));
}

void Call::start_stream() {
  exchange.set_header("X-Accel-Buffering", "no");  // For nginx.
  exchange.start_stream(dialect_ == Dialect::kOllama ? "application/x-ndjson"
                                                     : "text/event-stream; charset=utf-8");
  keep_alive_due_ = after(service.options.keep_alive_seconds);
}

void Call::send(Json data) {
  if (dialect_ == Dialect::kOllama) {
    unsent_ += dump_json(data) + "\n";
    return;
  }
  if (dialect_ == Dialect::kResponses) data["sequence_number"] = events_sent_++;
  if (const auto type = data.find("type"); type != data.end()) {
    unsent_ += fmt::format("event: {}\n", type->get_ref<const std::string&>());
  }
  unsent_ += fmt::format("data: {}\n\n", dump_json(data));
}

void Call::send_done() { unsent_ += "data: [DONE]\n\n"; }

void Call::keep_up(const std::function<void()>& keep_alive) {
  if (exchange.status() != 0 && unsent_.empty() && Clock::now() >= keep_alive_due_) {
    if (keep_alive) keep_alive();
    if (unsent_.empty() && dialect_ != Dialect::kOllama) unsent_ = ": keep-alive\n\n";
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
    if (!open_response.is_null()) {  // Codex reads the cause only from this event.
      open_response["status"] = "failed";
      open_response["error"] = {{"code", "server_error"}, {"message", refusal.what()}};
      send({{"type", "response.failed"}, {"response", std::move(open_response)}});
    }
    send(std::move(body));
    return flush();
  }
  const int status = refusal.status;
  if (status == 401) exchange.set_header("WWW-Authenticate", "Bearer");
  if (status == 429 || status == 503) exchange.set_header("Retry-After", "1");
  if (status == 500) exchange.set_header("X-Should-Retry", "false");
  respond(body, status);
}

std::string random_id(std::string_view prefix) {
  std::random_device source;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, source(), source(), source());
}

int64_t unix_seconds() { return std::time(nullptr); }

std::string utc_text(int64_t seconds) {
  return os::format_time("%Y-%m-%dT%H:%M:%SZ", seconds, os::TimeZone::kUtc);
}

}  // namespace minnow::server
