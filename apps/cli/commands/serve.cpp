#include <atomic>
#include <chrono>
#include <thread>

#include "base/ascii.h"
#include "base/json.h"
#include "base/os/process.h"
#include "base/os/terminal.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/shortcut_flags.h"
#include "engine/running_servers.h"
#include "server/server.h"

namespace minnow::cli {
namespace {

// After SIGTERM, for requests in progress. Docker kills a process ten seconds after the signal.
constexpr double kGraceSeconds = 8;

constinit std::atomic<bool> terminated{false};

/// HTTP drops the white space around a header's value, so a key cannot have any.
std::string checked_key(std::string_view key, std::string_view source) {
  if (trimmed(key).empty()) {
    throw UsageError(
        fmt::format("{} is empty; give a key, or --no-api-key to serve without one", source));
  }
  return std::string(trimmed(key));
}

class ServeCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& shared) override {
    options.list("MODEL", "", models_,
                 "Named as for run; with none, all that have been downloaded");
    declare_network(options);
    declare_capacity(options);
    declare_defaults(options, shared.settings);
    declare_adapters(options, server_.adapters);
    declare_drafting(options, shared.settings);
    declare_prompt_cache(options, shared.settings);
    options.examples(
        "Examples:\n"
        "  minnow serve --port 11434    # in the place of Ollama\n"
        "  minnow serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "  MINNOW_API_KEY=secret minnow serve MODEL OTHER --host 0.0.0.0");
  }

  void run(const SharedFlags& shared, Console& console) override {
    settle_keys();
    for (const std::string& model : models_) server_.pool.models.push_back(shared.request(model));
    server_.pool.offers_cache = models_.empty();
    server_.pool.others = shared.request("");
    check_usage([&] { server_.adapters.validate(); });
    server_.log = [&console](std::string_view line) { console.note(line); };
    server_.warn = [&console](std::string_view line) { console.warn(line); };

    server::Server server(server_, console.monitor());
    const engine::ServerNotice notice(server.url());
    os::on_termination([] { terminated = true; });
    announce(server, shared.json, console);
    while (!terminated && !interruption().cancelled()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    if (terminated) server.drain(kGraceSeconds);
  }

 private:
  void settle_keys() {
    server::AccessOptions& access = server_.access;
    if (access.needs_no_key && !access.keys.empty()) {
      throw UsageError("--api-key cannot go with --no-api-key");
    }
    for (std::string& key : access.keys) key = checked_key(key, "--api-key");
    // An empty variable is more likely a secret that failed to load than a wish for no key.
    const std::optional<std::string> variable = os::variable("MINNOW_API_KEY");
    if (variable && access.keys.empty() && !access.needs_no_key) {
      access.keys.push_back(checked_key(*variable, "MINNOW_API_KEY"));
    }
  }

  static void announce(const server::Server& server, bool as_json, Console& console) {
    const std::string& key = server.made_key();
    if (as_json) {
      Json ready{{"url", server.url()}};
      if (!key.empty()) ready["api_key"] = key;
      return console.print_json(ready);
    }
    if (!key.empty()) {
      console.warn(fmt::format(
          "other machines can reach the server, so clients must send this new API key: {}", key));
    }
    console.print(fmt::format("Listening on {}\n", server.url()));
  }

  void declare_network(Options& options) {
    options.group("Network");
    options.text("--host", "HOST", server_.host, "The address to listen on (default: 127.0.0.1)");
    options.number("--port", server_.port, "0 takes any free port (default: 8080)", 0, 65535);
    options.list(
        "--api-key", "KEY", server_.access.keys,
        "A key that clients may send, with a cache of its own; repeatable; or MINNOW_API_KEY");
    options.flag("--no-api-key", server_.access.needs_no_key,
                 "Serve everybody beyond loopback, where a key is otherwise made");
    options.flag("--read-only", server_.access.read_only, "Let no client pull or delete models");
    options
        .custom(
            "--allow-origin", "ORIGIN", "A site whose pages may call the API, or *; repeatable",
            [this](const std::string& word) {
              check_usage([&] { server_.access.origins.push_back(server::parse_origin(word)); });
            })
        .repeats = true;
    options.list("--allow-host", "NAME", server_.access.hosts,
                 "A further name that clients reach the server by, or *; repeatable");
  }

  void declare_capacity(Options& options) {
    engine::SchedulerOptions& scheduling = server_.pool.scheduling;
    options.group("Capacity");
    options.number("--parallel", scheduling.parallel,
                   "Replies that a model makes together (default: 8)", 1, 256);
    options.number("--queue", scheduling.queue, "Replies that may wait besides (default: 64)", 0,
                   4096);
    options.number("--idle-unload", server_.pool.idle_seconds,
                   "Seconds unused until a model is unloaded; 0 is never (default: 600, unless "
                   "one model is named)",
                   0, 1e9);
  }

  static void declare_defaults(Options& options, llm::Overrides& settings) {
    options.group("Defaults for requests");
    options.number("--max-tokens", settings.max_tokens, "Most tokens of a reply");
    options.choice("--thinking", "on|off", "Whether a model reasons before it answers",
                   [&settings](const std::string& word) { settings.thinking = word == "on"; });
    options.number("--image-pixels", settings.image_pixels,
                   "Pictures with more pixels are scaled down to this many", 1);
  }

  std::vector<std::string> models_;
  server::ServerOptions server_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace minnow::cli
