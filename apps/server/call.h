#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/stopwatch.h"
#include "engine/engine.h"
#include "server/body.h"
#include "server/budget.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/path_hider.h"
#include "server/render_queue.h"

namespace minnow::server {

/// What the routes of one server share.
struct Service {
  /// Opens the models. `given` must outlive it.
  Service(const ServerOptions& given, const Monitor& monitor);

  /// As Engine::named, but where that finds none it throws a Refusal that lists the models.
  [[nodiscard]] engine::PooledModel& named_model(std::string_view name);
  /// As Engine::find, but where that finds none it throws a Refusal that lists the models.
  /// Between an encoder and any other kind, a model's own name never reaches another model.
  [[nodiscard]] engine::PooledModel& find_model(std::string_view name, engine::ModelKind kind);

  const ServerOptions& options;
  const engine::AdapterShelf adapters;
  engine::Engine models;
  const PathHider paths;
  RenderQueue renders;
  Metrics metrics;
  // A large body takes several times its size on the way to a prompt. So one at a time goes that
  // way, and the bytes of few more are read meanwhile.
  Budget large_body_turn{1};
  Budget large_body_bytes{64 << 20};
  Budget pulls{2};
};

/// The shape of errors and of events.
enum class Dialect : uint8_t { kOpenAi, kResponses, kAnthropic, kOllama };

/// One request to a route, and the ways to answer it: once, or with a stream of server-sent events
/// or, in Ollama's dialect, of lines of JSON.
class Call {
 public:
  Call(Exchange& exchange, Service& service, Dialect dialect)
      : exchange(exchange), service(service), dialect_(dialect) {}

  /// Reads and parses the body, if the method has one. A large one waits for its turn. It is
  /// JSON, unless the route `takes_forms` and it is said to be one.
  [[nodiscard]] Field read_body(bool takes_forms = false);
  /// Waits for the model to load, if it must, while other large bodies take their turns.
  [[nodiscard]] engine::Engine::Lease acquire(engine::PooledModel& model);
  /// What this request may share cached work with: those of its key and `cache_salt`.
  [[nodiscard]] std::string read_cache_scope();
  /// Call it once every field has been read. It refuses those that must not go unheeded, and names
  /// the others, with `skipped`, in a header of the response. Ollama's routes refuse none.
  void check_unread(std::span<const std::string> skipped = {});
  /// Call it before waiting for a model. The body becomes empty, and no Field within it lasts.
  void release_body();

  void respond(const Json& body, int status = 200);

  void start_stream();
  /// Sent by the next flush(). If `data` has a `type`, that names the event.
  void send(Json data);
  void send_done();
  /// Call it often while waiting. It sends what is due, and throws as Exchange::check_wanted()
  /// does. A silent stream gets the event that `keep_alive` sends, or failing that a comment, if
  /// the dialect has those.
  void keep_up(const std::function<void()>& keep_alive = {});
  void flush();

  /// As a response, or as the last event of a stream.
  void refuse(const Refusal& refusal);

  Exchange& exchange;
  Service& service;
  const Stopwatch clock;
  std::string summary;      // For the log: never any of the client's text.
  std::string_view key;     // The one of the server's keys that the client has.
  bool may_manage = false;  // Whether the client may pull and delete models.
  Json open_response;       // In a stream of the Responses API, what a failure is reported about.

 private:
  Dialect dialect_;
  Budget::Share bytes_share_;
  Budget::Share turn_;
  Json body_ = Json::object();
  FieldNames read_;
  int64_t events_sent_ = 0;
  std::string unsent_;
  Clock::time_point keep_alive_due_;
};

/// `prefix` and 24 random characters.
[[nodiscard]] std::string random_id(std::string_view prefix);
[[nodiscard]] int64_t unix_seconds();
/// Such as "2026-01-31T09:30:00Z".
[[nodiscard]] std::string utc_text(int64_t seconds);

// The routes that take a body. Each throws Refusal or Error for what it cannot do.
void chat_completions(Call& call, const Field& body);
void completions(Call& call, const Field& body);
void responses(Call& call, const Field& body);
void anthropic_messages(Call& call, const Field& body);
void anthropic_count_tokens(Call& call, const Field& body);
void image_generations(Call& call, const Field& body);
void image_edits(Call& call, const Field& body);
void embeddings(Call& call, const Field& body);
void rerank(Call& call, const Field& body);
void infill(Call& call, const Field& body);
void tokenize(Call& call, const Field& body);
void detokenize(Call& call, const Field& body);

}  // namespace minnow::server
