#include "cli/commands/show_preview.h"

#include "base/json.h"
#include "cli/format.h"
#include "engine/known_drafters.h"

namespace minnow::cli {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json number_or_null(std::optional<int64_t> number) { return number ? Json(*number) : Json(); }

Json preview_json(const engine::Preview& preview, const engine::KnownDrafter* drafter) {
  const engine::Footprint& footprint = preview.footprint;
  return {{"name", preview.name},
          {"commit", preview.commit},
          {"downloaded", false},
          {"kind", preview.kind},
          {"files", preview.files},
          {"architecture",
           {{"model_type", preview.model_type},
            {"layers", number_or_null(preview.layers)},
            {"width", number_or_null(preview.width)},
            {"vocabulary", number_or_null(preview.vocabulary)},
            {"trained_length", number_or_null(preview.trained_length)},
            {"vision", preview.sees_images}}},
          {"download_bytes", footprint.missing},
          {"disk_bytes", footprint.disk()},
          {"memory_bytes", footprint.memory},
          {"fits", preview.shortfall.empty()},
          {"shortfall", text_or_null(preview.shortfall)},
          {"refusal", text_or_null(preview.refusal)},
          {"drafter", drafter == nullptr ? Json()
                                         : Json{{"name", drafter->name},
                                                {"kind", drafter->is_head ? "mtp" : "model"},
                                                {"path", nullptr}}}};
}

Table stated_rows(const engine::Preview& preview) {
  Table rows{{"Kind", preview.kind}};
  if (!preview.model_type.empty()) rows.push_back({"Type", preview.model_type});
  for (const auto& [label, number] : {std::pair("Layers", preview.layers),
                                      {"Width", preview.width},
                                      {"Vocabulary", preview.vocabulary}}) {
    if (number) rows.push_back({label, std::to_string(*number)});
  }
  if (preview.trained_length) {
    rows.push_back({"Trained on", fmt::format("up to {} tokens", *preview.trained_length)});
  }
  if (preview.sees_images) rows.push_back({"Pictures", "yes"});
  return rows;
}

Table cost_rows(const engine::Preview& preview) {
  const engine::Footprint& footprint = preview.footprint;
  const auto about = [](int64_t bytes) { return "about " + format_bytes(bytes); };
  Table rows{{"Download", format_bytes(footprint.missing)}};
  if (footprint.converted > 0) rows.push_back({"Converted once", about(footprint.converted)});
  if (footprint.packed > 0) rows.push_back({"Packed weights", about(footprint.packed)});
  rows.push_back({"Disk in all", about(footprint.disk())});
  rows.push_back({"Memory", about(footprint.memory)});
  rows.push_back({"This machine", preview.shortfall.empty() ? "fits" : preview.shortfall});
  return rows;
}

}  // namespace

void show_preview(const engine::Preview& preview, const SharedFlags& shared, Console& console) {
  if (!preview.refusal.empty()) {
    console.warn("Minnow will not be able to run it: " + preview.refusal);
  } else if (preview.kind == "image") {
    console.warn(std::string(engine::kPictureLicence));
  }
  if (shared.json) {
    return console.print_json(preview_json(preview, engine::drafter_paired_with(preview.name)));
  }
  Table files;
  for (const auto& [name, size] : preview.files) files.push_back({name, format_bytes(size)});
  console.print(format_section("Files of " + preview.name, files) +
                format_section("Architecture", stated_rows(preview)) +
                format_section("What it will take", cost_rows(preview)) +
                fmt::format("It is not downloaded; after `minnow pull {}` there is more to show.\n",
                            preview.name));
}

}  // namespace minnow::cli
