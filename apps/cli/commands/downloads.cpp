// `pull`, `list` and `rm`.

#include "engine/downloads.h"

#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/known_drafters.h"

namespace minnow::cli {
namespace {

void declare_name(Options& options, std::string& name) {
  options.text("MODEL", "", name, "owner/name[@revision]").required();
}

/// Those of `models` that are paired with the drafter `name`.
std::vector<std::string> drafted_for_by(const std::string& name,
                                        const std::vector<hub::CachedModel>& models) {
  std::vector<std::string> names;
  for (const hub::CachedModel& model : models) {
    const engine::KnownDrafter* drafter = engine::drafter_paired_with(model.name);
    if (drafter != nullptr && drafter->name == name) names.push_back(model.name);
  }
  return names;
}

class PullCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_name(options, name_);
    options.choice("--draft", "auto|off", "Whether to fetch the model's known drafter too",
                   [this](const std::string& word) { with_drafter_ = word == "auto"; });
    options.examples("Pulling again takes a newer commit, and mends damaged files.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const std::string folder =
        engine::pull_model(name_, shared.offline, console.monitor()).string();
    Json result{{"name", name_}, {"path", folder}};
    const engine::KnownDrafter* drafter = engine::drafter_paired_with(name_);
    if (drafter != nullptr && with_drafter_ && !engine::is_offline(shared.offline) &&
        engine::pull_known_drafter(*drafter, console.monitor())) {
      result["drafter"] = drafter->name;
    }
    if (shared.json) return console.print_json(result);
    console.print(folder + "\n");
  }

 private:
  std::string name_;
  bool with_drafter_ = true;
};

class ListCommand final : public Command {
 public:
  void declare(Options& /*options*/, SharedFlags& /*shared*/) override {}

  void run(const SharedFlags& shared, Console& console) override {
    Json entries = Json::array();
    Table rows;
    const std::vector<hub::CachedModel> models = engine::downloaded_models();
    for (const hub::CachedModel& model : models) {
      const std::vector<std::string> served = drafted_for_by(model.name, models);
      entries.push_back({{"name", model.name},
                         {"commit", model.commit},
                         {"path", model.folder.string()},
                         {"bytes", model.bytes},
                         {"complete", model.complete},
                         {"drafts_for", served}});
      rows.push_back({model.name, model.commit.substr(0, 7), format_bytes(model.bytes)});
      if (!model.complete) rows.back().emplace_back("incomplete");
      if (!served.empty())
        rows.back().push_back(fmt::format("drafts for {}", fmt::join(served, ", ")));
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
    note_drafters(console);
  }

 private:
  // A drafter stays, since it may be wanted as a model of its own.
  void note_drafters(Console& console) const {
    const std::vector<hub::CachedModel> left = engine::downloaded_models();
    const engine::KnownDrafter* drafter = engine::drafter_paired_with(name_);
    for (const hub::CachedModel& model : left) {
      if (drafter == nullptr || model.name != drafter->name) continue;
      if (!drafted_for_by(model.name, left).empty()) continue;
      console.note(fmt::format("Its drafter stays ({}); `minnow rm {}` removes that too.",
                               format_bytes(model.bytes), model.name));
    }
    for (const std::string& served : drafted_for_by(name_, left)) {
      console.note(fmt::format(
          "It drafted for {}, which will fetch it again unless it is run with --draft off.",
          served));
    }
  }

  std::string name_;
};

}  // namespace

std::unique_ptr<Command> make_pull_command() { return std::make_unique<PullCommand>(); }
std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }
std::unique_ptr<Command> make_remove_command() { return std::make_unique<RemoveCommand>(); }

}  // namespace minnow::cli
