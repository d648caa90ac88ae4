// Ollama's routes that change the cache: /api/pull and /api/delete.

#include <chrono>
#include <future>
#include <mutex>
#include <utility>

#include "base/content_id.h"
#include "server/ollama.h"
#include "server/waiting.h"

namespace minnow::server {
namespace {

// Until a download moves or this has passed, a failure still gets its own status.
constexpr double kSecondsBeforeStream = 1;

/// Lines that the thread of a download leaves for that of the request.
class PullNews {
 public:
  explicit PullNews(std::string name) : name_(std::move(name)) {}

  /// Clients draw a bar for each digest. Only the latest count of a task is kept.
  void note_progress(const Progress& progress) {
    const std::string digest = to_hex(ContentHasher().add(name_).add(progress.task).finish());
    Json line{{"status", "pulling " + digest.substr(0, 12)},
              {"digest", "sha256:" + digest},
              {"total", progress.total},
              {"completed", progress.done}};
    const std::scoped_lock lock(mutex_);
    if (!lines_.empty() && lines_.back()["status"] == line["status"]) lines_.pop_back();
    lines_.push_back(std::move(line));
  }

  void note_status(const std::string& status) {
    const std::scoped_lock lock(mutex_);
    lines_.push_back({{"status", status}});
  }

  [[nodiscard]] std::vector<Json> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(lines_, {});
  }

 private:
  std::string name_;
  std::mutex mutex_;
  std::vector<Json> lines_;
};

void stream_news(Call& call, std::vector<Json> lines, bool must_start) {
  if (call.exchange.status() == 0) {
    if (lines.empty() && !must_start) return;
    call.start_stream();
    call.send({{"status", "pulling manifest"}});
  }
  for (Json& line : lines) call.send(std::move(line));
}

}  // namespace

void ollama_pull(Call& call, const Field& body) {
  const std::string name = read_ollama_name(body);
  const bool streams = body["stream"].flag().value_or(true);
  call.release_body();
  Service& service = call.service;
  const Budget::Share turn = service.pulls.take(1, call.exchange);

  PullNews news(name);
  CancelToken cancel;
  const Monitor monitor{
      [&](const Progress& progress) { news.note_progress(progress); },
      [&](std::string_view warning) { news.note_status(service.paths.without_paths(warning)); },
      &cancel};
  // It has a thread of its own, so that a client who leaves is noticed while the hub is silent.
  auto pulled = std::async(std::launch::async, [&] { return service.models.pull(name, monitor); });
  const CancelOnExit cancel_on_exit(cancel);
  const std::chrono::duration<double> pause(kClientCheckSeconds);
  while (pulled.wait_for(pause) != std::future_status::ready) {
    if (streams) stream_news(call, news.take(), call.clock.seconds() > kSecondsBeforeStream);
    call.keep_up([&] { call.send({{"status", "waiting for the hub"}}); });
  }
  const engine::PooledModel* model = pulled.get();
  if (model == nullptr) {
    throw Refusal(400, "it has been downloaded, but is not a model that Minnow can run");
  }
  call.summary = model->id;
  const Json success{{"status", "success"}, {"model", model->id}};
  if (!streams) return call.respond(success);
  stream_news(call, news.take(), true);
  call.send(success);
  call.flush();
}

void ollama_delete(Call& call, const Field& body) {
  call.service.models.remove(find_ollama_model(call, body));
  call.exchange.respond(200, "", "");
}

}  // namespace minnow::server
