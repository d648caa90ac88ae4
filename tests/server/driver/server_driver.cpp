// The server, with what tests need and users must not have. It runs until its input ends.
//
//   server_driver SETTINGS MODEL...
//
// SETTINGS is a JSON object that shortens limits or names a drafter. A request's body may also
// hold:
//   "say": the text that the model is made to write before it ends, or a list of its pieces;
//   "begin": text that the model is made to write before it goes on freely;
//   "pause_ms": a sleep after each token, and after each chunk of the prompt;
//   "fail_after": the count of tokens after which the engine fails.
// The prompt of each request that has "say" is logged, as a line of JSON after "prompt: ".

#include <chrono>
#include <cstdio>
#include <thread>

#include "base/json.h"
#include "server/server.h"

namespace minnow::server {
namespace {

void force_text(const Json& say, const text::Tokenizer& tokenizer, llm::ReplyOptions& options) {
  for (const Json& piece : say) {
    for (const llm::TokenId id : tokenizer.encode(piece.get<std::string>())) {
      options.forced_ids.push_back(id);
    }
  }
  options.forced_ids.push_back(tokenizer.stop_ids().front());
}

void adjust(const Json& body, const llm::Model& model, engine::Job& job) {
  if (body.contains("say")) {
    force_text(body["say"], model.tokenizer(), job.options);
    fmt::print(stderr, "prompt: {}\n", dump_json(job.prompt.text));
  }
  if (body.contains("begin")) {
    job.options.forced_ids = model.tokenizer().encode(body["begin"].get<std::string>());
  }
  const std::chrono::milliseconds pause(body.value("pause_ms", 0));
  job.monitor.on_progress = [pause](const Progress&) { std::this_thread::sleep_for(pause); };
  job.options.on_delta = [pause, left = body.value("fail_after", -1),
                          deliver = job.options.on_delta](const llm::Delta& delta) mutable {
    if (left-- == 0)
      throw Error(ErrorCode::kNumeric, "/srv/models/weights.bin: a failure that was asked for");
    deliver(delta);
    std::this_thread::sleep_for(pause);
  };
}

ServerOptions options_from(const Json& settings) {
  ServerOptions options{.port = 0, .adjust_job = adjust};
  const auto read = [&]<typename T>(const char* key, T& value) {
    value = settings.value(key, value);
  };
  read("keep_alive_seconds", options.keep_alive_seconds);
  read("render_queue", options.render_queue);
  read("parallel", options.pool.scheduling.parallel);
  read("queue", options.pool.scheduling.queue);
  read("connections", options.limits.connections);
  read("all_bodies_bytes", options.limits.all_bodies_bytes);
  read("head_seconds", options.limits.head_seconds);
  read("stall_seconds", options.limits.stall_seconds);
  read("idle_seconds", options.limits.idle_seconds);
  if (settings.contains("free_memory")) {
    options.pool.free_memory = [bytes = settings["free_memory"].get<int64_t>()] { return bytes; };
  }
  options.log = options.warn = [](std::string_view line) { fmt::print(stderr, "{}\n", line); };
  return options;
}

void serve(std::span<char*> arguments) {
  const Json settings = parse_json(arguments[0], "the settings");
  ServerOptions options = options_from(settings);
  for (const char* model : arguments.subspan(1)) {
    llm::Overrides flags{.threads = 1, .context = 16384, .chunk = settings.value("chunk", 512)};
    if (settings.contains("draft")) flags.draft = settings["draft"].get<std::string>();
    options.pool.models.push_back({model, flags});
  }
  const Server server(std::move(options), {});
  fmt::print("Listening on {}\n", server.url());
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
}

}  // namespace
}  // namespace minnow::server

int main(int argc, char** argv) { minnow::server::serve({argv + 1, argv + argc}); }
