#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "engine/engine.h"
#include "engine/shortcuts.h"
#include "server/access.h"
#include "server/http.h"

namespace minnow::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes any that is free.
  AccessOptions access;
  HttpLimits limits;
  engine::EngineOptions pool;
  engine::Shortcuts adapters;      // For the image models. Requests can choose among them.
  int render_queue = 8;            // Requests for pictures that may wait for another.
  double keep_alive_seconds = 10;  // The longest silence in a stream.

  // Any thread may call these.

  /// A line for each request and for each model loaded or unloaded. It holds no prompt or reply.
  std::function<void(std::string_view)> log = [](std::string_view) {};
  std::function<void(std::string_view)> warn = [](std::string_view) {};
  /// For tests: it may change a job before it is queued, given the body that it came from.
  std::function<void(const Json& body, const llm::Model&, engine::Job&)> adjust_job;
};

}  // namespace minnow::server
