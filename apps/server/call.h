#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/stopwatch.h"
#include "server/body.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/model_pool.h"
#include "server/render_queue.h"

namespace minnow::server {

/// What the routes of one server share.
struct Service {
  const ServerOptions& options;
  ModelPool models;
  RenderQueue renders;
  Metrics metrics;
};

/// The shape of errors and of keep-alives.
enum class Dialect : uint8_t { kOpenAi, kResponses, kAnthropic };

/// One request to a route, and the ways to answer it: once, or with server-sent events.
class Call {
 public:
  Call(Exchange& exchange, Service& service, Dialect dialect)
      : exchange(exchange), service(service), dialect_(dialect) {}

  void respond(const Json& body, int status = 200);

  void start_stream();
  /// Sent by the next flush(). If `data` has a `type`, that names the event.
  void send(const Json& data);
  void send_done();
  /// Call it often while waiting. It sends what is due, a keep-alive included, and throws as
  /// Exchange::check_wanted() does.
  void keep_up();
  void flush();

  /// As a response, or as the last event of a stream.
  void refuse(const Refusal& refusal);

  Exchange& exchange;
  Service& service;
  const Stopwatch clock;
  std::string summary;  // For the log: never any of the client's text.

 private:
  Dialect dialect_;
  std::string unsent_;
  Clock::time_point keep_alive_due_;
};

/// `prefix` and 24 random characters.
[[nodiscard]] std::string random_id(std::string_view prefix);
[[nodiscard]] int64_t unix_seconds();

// The routes that take a body. Each throws Refusal or Error for what it cannot do.
void chat_completions(Call& call, const Field& body);
void completions(Call& call, const Field& body);
void responses(Call& call, const Field& body);
void anthropic_messages(Call& call, const Field& body);
void anthropic_count_tokens(Call& call, const Field& body);
void image_generations(Call& call, const Field& body);

}  // namespace minnow::server
