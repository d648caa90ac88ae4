// `pull`, `list` and `rm`.

#include "engine/downloads.h"

#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"

namespace minnow::cli {
namespace {

void declare_name(Options& options, std::string& name) {
  options.text("MODEL", "", name, "owner/name[@revision]").required();
}

class PullCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_name(options, name_);
    options.examples("Pulling again takes a newer commit, and mends damaged files.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const std::string folder =
        engine::pull_model(name_, shared.offline, console.monitor()).string();
    if (shared.json) return console.print_json({{"name", name_}, {"path", folder}});
    console.print(folder + "\n");
  }

 private:
  std::string name_;
};

class ListCommand final : public Command {
 public:
  void declare(Options& /*options*/, SharedFlags& /*shared*/) override {}

  void run(const SharedFlags& shared, Console& console) override {
    Json entries = Json::array();
    Table rows;
    for (const hub::CachedModel& model : engine::downloaded_models()) {
      entries.push_back({{"name", model.name},
                         {"commit", model.commit},
                         {"path", model.folder.string()},
                         {"bytes", model.bytes},
                         {"complete", model.complete}});
      rows.push_back({model.name, model.commit.substr(0, 7), format_bytes(model.bytes)});
      if (!model.complete) rows.back().emplace_back("incomplete");
    }
    if (shared.json) return console.print_json({{"models", entries}});
    if (rows.empty()) console.note("No models yet; `minnow pull owner/name` downloads one.");
    console.print(format_table(rows));
  }
};

class RemoveCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_name(options, name_);
    options.examples(
        "With no revision, all of them go. Hugging Face's own tools share the cache, and lose the\n"
        "model too.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const int64_t bytes = engine::remove_model(name_);
    if (shared.json) return console.print_json({{"name", name_}, {"bytes", bytes}});
    console.print(fmt::format("Removed {} ({}).\n", name_, format_bytes(bytes)));
  }

 private:
  std::string name_;
};

}  // namespace

std::unique_ptr<Command> make_pull_command() { return std::make_unique<PullCommand>(); }
std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }
std::unique_ptr<Command> make_remove_command() { return std::make_unique<RemoveCommand>(); }

}  // namespace minnow::cli
