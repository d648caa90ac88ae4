#include "base/json.h"
#include "cli/command.h"
#include "cli/format.h"
#include "engine/backends.h"

namespace minnow::cli {
namespace {

Json survey_json(const engine::DeviceSurvey& survey) {
  Json json{{"devices", Json::array()}, {"unavailable", Json::object()}};
  for (const engine::DeviceListing& device : survey.devices) {
    json["devices"].push_back({{"backend", device.backend},
                               {"name", device.name},
                               {"kind", device.kind},
                               {"driver", device.driver},
                               {"memory_bytes", device.memory_bytes},
                               {"max_buffer_bytes", device.max_buffer_bytes},
                               {"selected", device.selected}});
  }
  for (const auto& [backend, reason] : survey.unavailable) json["unavailable"][backend] = reason;
  return json;
}

std::string survey_text(const engine::DeviceSurvey& survey) {
  Table rows{{"BACK END", "KIND", "MEMORY", "DEVICE"}};
  for (const engine::DeviceListing& device : survey.devices) {
    rows.push_back({device.backend, device.kind, format_bytes(device.memory_bytes),
                    device.name + (device.selected ? "" : " (not used)")});
  }
  for (const auto& [backend, reason] : survey.unavailable)
    rows.push_back({backend, "none", "", reason});
  return format_table(rows, 0);
}

class DevicesCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.examples("Choose one with --backend, or let `minnow tune` find the fastest.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const engine::DeviceSurvey survey = engine::survey_devices();
    if (shared.json) return console.print_json(survey_json(survey));
    console.print(survey_text(survey));
  }
};

}  // namespace

std::unique_ptr<Command> make_devices_command() { return std::make_unique<DevicesCommand>(); }

}  // namespace minnow::cli
