#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/tuning.h"

namespace minnow::cli {
namespace {

std::string tuning_text(const tune::Profile& profile) {
  Table measured = {{"Setting", "Value", "Measured"}};
  std::string_view previous;
  for (const tune::Measurement& each : profile.measurements) {
    measured.push_back({each.setting == previous ? "" : each.setting, each.value,
                        fmt::format("{:9.2f} {}", each.result, each.unit)});
    if (each.chosen) measured.back().emplace_back("chosen");
    previous = each.setting;
  }
  Table saved;
  const Json settings = tune::to_json(profile)["settings"];
  for (const auto& [name, value] : settings.items()) {
    saved.push_back({name, value.is_string() ? value.get<std::string>() : dump_json(value)});
  }
  return fmt::format("{}\n\n{}\nSaved in {}\n{}", profile.device, format_table(measured),
                     profile.file.string(), format_table(saved, 2));
}

class TuneCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
  }

  void run(const SharedFlags& shared, Console& console) override {
    const tune::Profile profile = engine::tune_model(shared.request(model_), console.monitor());
    if (!shared.json) return console.print(tuning_text(profile));
    Json object = tune::to_json(profile);
    object["path"] = profile.file.string();
    console.print_json(object);
  }

 private:
  std::string model_;
};

}  // namespace

std::unique_ptr<Command> make_tune_command() { return std::make_unique<TuneCommand>(); }

}  // namespace minnow::cli
