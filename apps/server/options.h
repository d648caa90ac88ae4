#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/memory.h"
#include "engine/models.h"
#include "engine/scheduler.h"
#include "server/access.h"
#include "server/http.h"

namespace minnow::server {

struct PoolOptions {
  std::vector<engine::ModelRequest> models;  // Chat models and image models.
  engine::SchedulerOptions scheduling;       // Of each chat model.
  /// After this long unused a model is unloaded; 0 is never. If unset, ten minutes when there are
  /// several models, and never when there is one.
  std::optional<double> idle_seconds;
  std::function<int64_t()> free_memory = available_memory;  // Tests replace it.
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes any that is free.
  AccessOptions access;
  HttpLimits limits;
  PoolOptions pool;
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
