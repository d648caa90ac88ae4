#include <fmt/format.h>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/running_servers.h"
#include "server/status_client.h"

namespace minnow::cli {
namespace {

std::vector<std::string> loaded_model_row(const Json& model) {
  const Json& state = model.at("minnow");
  const int64_t replies = state.at("running").get<int64_t>() + state.at("waiting").get<int64_t>();
  const Json& seconds = state.at("expires_in_s");
  return {harmless(state.at("id").get<std::string>()),
          format_bytes(model.at("size").get<int64_t>()),
          harmless(state.at("backend").get<std::string>()),
          std::to_string(model.at("context_length").get<int64_t>()),
          std::to_string(replies),
          seconds.is_null() ? "never" : "in " + format_duration(seconds.get<double>()),
          model.at("server").get<std::string>()};
}

class PsCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.text("--url", "URL", url_, "The server to ask (default: all that you have started)");
    options.text("--api-key", "KEY", key_, "For a server that needs one; or MINNOW_API_KEY");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const std::vector<std::string> urls =
        url_.empty() ? engine::running_servers() : std::vector{url_};
    const Json models = ask(urls, console);
    if (shared.json) return console.print_json({{"servers", urls}, {"models", models}});
    if (urls.empty()) return console.note("No server is running; `minnow serve` starts one.");
    if (models.empty()) {
      return console.note(fmt::format("No model is loaded at {}.", fmt::join(urls, " or ")));
    }
    Table rows = {{"NAME", "MEMORY", "BACKEND", "CONTEXT", "REPLIES", "UNLOADED", "SERVER"}};
    for (const Json& model : models) rows.push_back(loaded_model_row(model));
    console.print(format_table(rows));
  }

 private:
  /// It fails only if no server answers.
  [[nodiscard]] Json ask(const std::vector<std::string>& urls, Console& console) const {
    const std::string key(
        trimmed(key_.empty() ? environment("MINNOW_API_KEY").value_or("") : key_));
    Json models = Json::array();
    size_t failures = 0;
    for (const std::string& url : urls) {
      try {
        for (Json& model : server::ask_for_loaded_models(url, key)) {
          model["server"] = url;
          models.push_back(std::move(model));
        }
      } catch (const Error& error) {
        if (++failures == urls.size()) throw;
        console.warn(error.what());
      }
    }
    return models;
  }

  std::string url_;
  std::string key_;
};

}  // namespace

std::unique_ptr<Command> make_ps_command() { return std::make_unique<PsCommand>(); }

}  // namespace minnow::cli
