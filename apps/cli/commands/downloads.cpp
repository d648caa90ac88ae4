// `pull`, `list` and `rm`.

#include "engine/downloads.h"

#include <fmt/format.h>

#include <array>
#include <string>
#include <vector>

#include "base/json.h"
#include "cli/checkpoint_choice.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/known_drafters.h"
#include "engine/model_names.h"
#include "engine/store/spare_weights.h"
#include "engine/store/storage.h"

namespace minnow::cli {
namespace {

using engine::Stored;

/// Those of `models` that are paired with the drafter `name`.
template <typename Models>
std::vector<std::string> drafted_for_by(const std::string& name, const Models& models) {
  std::vector<std::string> names;
  for (const auto& model : models) {
    const engine::KnownDrafter* drafter = engine::drafter_paired_with(model.name);
    if (drafter != nullptr && drafter->name == name) names.push_back(model.name);
  }
  return names;
}

class PullCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.text("MODEL", "", name_, "owner/name[@revision], a listed name, or a model's address")
        .required();
    options.choice("--draft", "auto|off", "Whether to fetch the model's known drafter too",
                   [this](const std::string& word) { with_drafter_ = word == "auto"; });
    checkpoint_.declare(options, "keep|drop");
    options.examples("Pulling again takes a newer commit, and mends damaged files.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const std::string name = engine::hub_name_of(name_).value_or(name_);
    std::filesystem::path folder =
        engine::pull_model(name, shared.offline, console.monitor(), shared.on_notice);
    checkpoint_.apply_flag(shared.request(name), console);
    folder = engine::find_download(name).value_or(folder);
    Json result{{"name", name}, {"path", folder.string()}};
    const engine::KnownDrafter* drafter = engine::drafter_paired_with(name);
    if (drafter != nullptr && with_drafter_ && !engine::is_offline(shared.offline) &&
        engine::pull_known_drafter(*drafter, console.monitor())) {
      result["drafter"] = drafter->name;
    }
    if (shared.json) return console.print_json(result);
    console.print(folder.string() + "\n");
  }

 private:
  std::string name_;
  bool with_drafter_ = true;
  CheckpointChoice checkpoint_;
};

struct KindWords {
  const char* key;     // In JSON.
  const char* remark;  // In the table.
};

// In the order of Stored::Kind.
constexpr auto kKindWords = std::to_array<KindWords>({
    {"model", ""},
    {"adapter", "adapter"},
    {"local_model", "made from a local model"},
    {"lone_bundle", "its source is gone, but it still runs"},
    {"orphan", "orphaned"},
    {"prompt_cache", "prompt cache"},
    {"gpu_kernels", "compiled GPU kernels"},
    {"profiles", "tuned profiles"},
});

const KindWords& words_for(const Stored& entry) {
  return kKindWords.at(static_cast<size_t>(entry.kind));
}

Json stored_json(const Stored& entry, const std::vector<Stored>& all) {
  Json object{{"name", entry.name},
              {"kind", words_for(entry).key},
              {"path", entry.path.string()},
              {"bytes", entry.bytes()},
              {"converted_bytes", entry.converted_bytes},
              {"packed_bytes", entry.packed_bytes}};
  if (entry.commit.empty()) return object;
  object.update({{"commit", entry.commit},
                 {"download_bytes", entry.own_bytes},
                 {"complete", entry.complete},
                 {"checkpoint_dropped", entry.checkpoint_dropped},
                 {"drafts_for", drafted_for_by(entry.name, all)}});
  return object;
}

std::string remarks_on(const Stored& entry, const std::vector<Stored>& all) {
  std::vector<std::string> remarks{words_for(entry).remark};
  if (!entry.complete) remarks.emplace_back("incomplete");
  std::vector<std::string> parts;
  for (const auto& [what, bytes] : {std::pair("downloaded", entry.own_bytes),
                                    {"converted", entry.converted_bytes},
                                    {"packed", entry.packed_bytes}}) {
    if (bytes > 0) parts.push_back(fmt::format("{} {}", format_bytes(bytes), what));
  }
  if (parts.size() > 1) remarks.push_back(fmt::to_string(fmt::join(parts, ", ")));
  if (entry.checkpoint_dropped) remarks.emplace_back("checkpoint let go");
  if (const auto served = drafted_for_by(entry.name, all); !served.empty()) {
    remarks.push_back(fmt::format("drafts for {}", fmt::join(served, ", ")));
  }
  std::erase(remarks, "");
  return fmt::to_string(fmt::join(remarks, "; "));
}

class ListCommand final : public Command {
 public:
  void declare(Options& /*options*/, SharedFlags& /*shared*/) override {}

  void run(const SharedFlags& shared, Console& console) override {
    const engine::StorageSurvey stored = engine::survey_storage();
    if (shared.json) return console.print_json(as_json(stored));
    if (stored.entries.empty()) {
      return console.note("No models yet; `minnow search` lists some to start with.");
    }
    Table rows;
    for (const Stored& entry : stored.entries) {
      rows.push_back({entry.name, entry.commit.substr(0, 7), format_bytes(entry.bytes())});
      const std::string remarks = remarks_on(entry, stored.entries);
      if (!remarks.empty()) rows.back().push_back(remarks);
    }
    console.print(format_table(rows));
    console.note(fmt::format("\n{} in all.", format_bytes(stored.bytes)));
    suggest_savings(stored, console);
  }

 private:
  static Json as_json(const engine::StorageSurvey& stored) {
    Json result{{"models", Json::array()}};
    for (const Stored& entry : stored.entries) {
      result[entry.kind == Stored::Kind::kModel ? "models" : "others"].push_back(
          stored_json(entry, stored.entries));
    }
    if (!stored.entries.empty()) result["total_bytes"] = stored.bytes;
    return result;
  }

  static void suggest_savings(const engine::StorageSurvey& stored, Console& console) {
    int64_t orphaned = 0;
    for (const Stored& entry : stored.entries) {
      if (entry.kind == Stored::Kind::kOrphan) orphaned += entry.bytes();
      if (entry.kind != Stored::Kind::kModel || entry.converted_bytes == 0) continue;
      if (const int64_t spare = engine::spare_checkpoint_bytes(entry.name); spare > 0) {
        console.note(fmt::format("`minnow rm {} --checkpoint` frees {}, and the model still runs.",
                                 entry.name, format_bytes(spare)));
      }
    }
    if (orphaned == 0) return;
    console.note(fmt::format("`minnow rm --orphans` frees up to {}.", format_bytes(orphaned)));
  }
};

class RemoveCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.text("MODEL", "", name_, "owner/name[@revision], or any name that `minnow list` shows");
    options.flag("--checkpoint", only_checkpoint_,
                 "Delete only its original weights, and keep its conversion to run");
    options.flag("--orphans", orphans_, "Delete what was made from models that are gone");
    options.examples(
        "With no revision, all of them go. Hugging Face's own tools share the cache, and lose the\n"
        "model too. Of a local model, only what Minnow made from it goes.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    if (name_.empty() != orphans_ || (orphans_ && only_checkpoint_)) {
      throw UsageError("give either MODEL or --orphans");
    }
    const bool is_whole_model = !orphans_ && !only_checkpoint_;
    // Afterwards a name with no owner may lead nowhere.
    const std::string name = orphans_ ? "" : engine::full_name(name_);
    const int64_t bytes = orphans_ ? engine::remove_orphans()
                          : only_checkpoint_
                              ? engine::drop_checkpoint(shared.request(name), console.monitor())
                              : engine::remove_stored(name);
    if (shared.json) {
      return console.print_json({{"name", orphans_ ? Json() : Json(name)}, {"bytes", bytes}});
    }
    console.print(fmt::format("Removed {} ({}).\n", what_went(name), format_bytes(bytes)));
    if (is_whole_model) note_drafters(name, console);
  }

 private:
  [[nodiscard]] std::string what_went(const std::string& name) const {
    if (orphans_) return "what was orphaned";
    if (only_checkpoint_) return "the checkpoint of " + name;
    return engine::is_hub_name(name) && !std::filesystem::exists(name)
               ? name
               : "what was stored for " + name;
  }

  // A drafter stays, since it may be wanted as a model of its own.
  static void note_drafters(const std::string& name, Console& console) {
    const std::vector<hub::CachedModel> left = engine::downloaded_models();
    const engine::KnownDrafter* drafter = engine::drafter_paired_with(name);
    for (const hub::CachedModel& model : left) {
      if (drafter == nullptr || model.name != drafter->name) continue;
      if (!drafted_for_by(model.name, left).empty()) continue;
      console.note(fmt::format("Its drafter stays ({}); `minnow rm {}` removes that too.",
                               format_bytes(model.bytes), model.name));
    }
    for (const std::string& served : drafted_for_by(name, left)) {
      console.note(fmt::format(
          "It drafted for {}, which will fetch it again unless it is run with --draft off.",
          served));
    }
  }

  std::string name_;
  bool only_checkpoint_ = false;
  bool orphans_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pull_command() { return std::make_unique<PullCommand>(); }
std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }
std::unique_ptr<Command> make_remove_command() { return std::make_unique<RemoveCommand>(); }

}  // namespace minnow::cli
