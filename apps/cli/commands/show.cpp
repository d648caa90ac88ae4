#include <fmt/format.h>

#include <map>
#include <optional>
#include <system_error>

#include "base/gguf_names.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/commands/show_preview.h"
#include "cli/format.h"
#include "cli/render/describe.h"
#include "engine/encoders.h"
#include "engine/known_drafters.h"
#include "engine/rendering.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

struct Description {
  engine::OpenedModel opened;
  llm::ModelFacts facts;
  std::map<std::string, int64_t> file_sizes;
  std::optional<engine::DrafterChoice> drafter;

  [[nodiscard]] int64_t state_bytes() const { return facts.state.bytes_at(facts.context); }
};

std::map<std::string, int64_t> list_files(const fs::path& folder) {
  std::map<std::string, int64_t> sizes;
  // A GGUF file stands for its folder, of which only its own parts belong to the model.
  const bool is_file = fs::is_regular_file(folder);
  const fs::path place = is_file ? folder.parent_path() : folder;
  const std::string model = gguf_model_name(folder.filename().string());
  for (const fs::directory_entry& entry : fs::directory_iterator(place.empty() ? "." : place)) {
    std::error_code error;
    const auto size = static_cast<int64_t>(entry.file_size(error));
    const std::string name = entry.path().filename().string();
    if (is_file && gguf_model_name(name) != model) continue;
    if (!error && !name.starts_with('.')) sizes[name] = size;
  }
  return sizes;
}

Json drafter_json(const std::optional<engine::DrafterChoice>& choice) {
  if (!choice) return {};
  return {{"name", choice->drafter->name},
          {"kind", choice->drafter->is_head ? "mtp" : "model"},
          {"path", choice->folder ? Json(choice->folder->string()) : Json()}};
}

Json as_json(const Description& model) {
  const llm::ModelFacts& facts = model.facts;
  const llm::Architecture& shape = facts.architecture;
  const std::string profile = model.opened.profile.string();
  Json settings = Json::object();
  for (const llm::Setting& setting : model.opened.settings.report) {
    settings[setting.name] = {{"value", setting.value}, {"origin", name_of(setting.origin)}};
  }
  return {{"folder", model.opened.files().folder.string()},
          {"files", model.file_sizes},
          {"architecture",
           {{"model_type", facts.model_type},
            {"parameters", shape.parameters},
            {"weight_bits", shape.weight_bits},
            {"weight_block", shape.weight_block},
            {"width", shape.width},
            {"vocabulary", shape.vocabulary},
            {"attention_layers", shape.attention_layers},
            {"recurrent_layers", shape.recurrent_layers},
            {"experts", shape.experts},
            {"active_experts", shape.active_experts},
            {"heads", shape.heads},
            {"kv_heads", shape.kv_heads},
            {"head_size", shape.head_size},
            {"trained_length", facts.trained_length ? Json(*facts.trained_length) : Json()},
            {"vision", facts.sees_images},
            {"vision_fault", facts.tower_fault.empty() ? Json() : Json(facts.tower_fault)}}},
          {"memory",
           {{"weight_bytes", shape.weight_bytes},
            {"active_weight_bytes", shape.active_bytes},
            {"work_bytes", facts.arena_bytes},
            {"state_bytes", facts.state.fixed},
            {"state_bytes_per_token", facts.state.per_row},
            {"state_bytes_per_token_past_window", facts.state.kept_per_row()},
            {"context", facts.context}}},
          {"backend", model.opened.backend->name()},
          {"isa", model.opened.backend->device()},
          {"threads", model.opened.backend->threads()},
          {"batches", facts.batches},
          {"settings", settings},
          {"profile", profile.empty() ? Json() : Json(profile)},
          {"drafter", drafter_json(model.drafter)},
          {"ignored_keys", model.opened.ignored_keys()},
          {"repairs", facts.repairs},
          {"unfused", facts.notes}};
}

Table file_rows(const std::map<std::string, int64_t>& sizes) {
  Table rows;
  for (const auto& [name, size] : sizes) rows.push_back({name, format_bytes(size)});
  return rows;
}

Table architecture_rows(const llm::ModelFacts& facts) {
  const llm::Architecture& shape = facts.architecture;
  std::string weights = fmt::format("{} bits", shape.weight_bits);
  if (shape.weight_block > 0) weights += fmt::format(", in blocks of {}", shape.weight_block);
  std::string layers = fmt::format("{} of attention", shape.attention_layers);
  if (shape.recurrent_layers > 0) layers += fmt::format(", {} recurrent", shape.recurrent_layers);
  if (shape.experts > 0) {
    layers += fmt::format("; a token uses {} of {} experts", shape.active_experts, shape.experts);
  }
  std::string pictures = facts.sees_images ? "yes" : "no";
  if (!facts.tower_fault.empty()) pictures += ": " + facts.tower_fault;
  return {
      {"Type", facts.model_type.empty() ? "not stated" : facts.model_type},
      {"Parameters", fmt::format("{:.1f} million", static_cast<double>(shape.parameters) / 1e6)},
      {"Weights", weights},
      {"Layers", layers},
      {"Width", std::to_string(shape.width)},
      {"Heads", fmt::format("{} of {}, with {} for keys and values", shape.heads, shape.head_size,
                            shape.kv_heads)},
      {"Vocabulary", std::to_string(shape.vocabulary)},
      {"Trained on",
       facts.trained_length ? fmt::format("up to {} tokens", *facts.trained_length) : "not known"},
      {"Pictures", pictures}};
}

Table memory_rows(const Description& model) {
  const llm::ModelFacts& facts = model.facts;
  const int64_t base = facts.architecture.weight_bytes + facts.arena_bytes;
  Table rows{{"Weights", format_bytes(facts.architecture.weight_bytes)},
             {"Working space", format_bytes(facts.arena_bytes)},
             {"To start", format_bytes(base + facts.state.fixed)},
             {"Each token", format_bytes(facts.state.per_row)}};
  if (facts.state.window > 0) {
    rows.push_back({fmt::format("Each token past {}", facts.state.window + kRowsBehindWindow),
                    format_bytes(facts.state.kept_per_row())});
  }
  rows.push_back(
      {fmt::format("With {} tokens", facts.context), format_bytes(base + model.state_bytes())});
  return rows;
}

Table setting_rows(const llm::Settings& settings) {
  constexpr size_t kLongestValue = 40;
  Table rows;
  for (const llm::Setting& setting : settings.report) {
    std::string value(head(setting.value, std::min(setting.value.find('\n'), kLongestValue)));
    if (value != setting.value) value += "...";
    rows.push_back({setting.name, value, std::string(name_of(setting.origin))});
  }
  return rows;
}

Table profile_rows(const fs::path& profile) {
  if (profile.empty()) return {{"none; `minnow tune` makes one"}};
  return {{profile.string()},
          {"Measured by `minnow tune`. Flags win over it; delete it to go back to the defaults."}};
}

Table drafter_rows(const std::optional<engine::DrafterChoice>& choice) {
  if (!choice) return {};
  return {{fmt::format("{}{}: {}", choice->drafter->is_head ? "The MTP head of " : "",
                       choice->drafter->name,
                       choice->folder ? "in the cache; used if it fits the model and the memory"
                                      : "not downloaded; `run`, `serve` and `pull` fetch it")}};
}

Table one_a_row(const std::vector<std::string>& lines) {
  Table rows;
  for (const std::string& line : lines) rows.push_back({line});
  return rows;
}

std::string as_text(const Description& model) {
  const Backend& backend = *model.opened.backend;
  return format_section("Files in " + model.opened.files().folder.string(),
                        file_rows(model.file_sizes)) +
         format_section("Architecture", architecture_rows(model.facts)) +
         format_section("Repairs", one_a_row(model.facts.repairs)) +
         format_section("Memory", memory_rows(model)) +
         format_section("Settings, and where each came from", setting_rows(model.opened.settings)) +
         format_section("Tuned profile", profile_rows(model.opened.profile)) +
         format_section("Drafter from the hub", drafter_rows(model.drafter)) +
         format_section("Keys of the bundle that have no effect",
                        one_a_row(model.opened.ignored_keys())) +
         format_section("Ops left unfused", one_a_row(model.facts.notes)) +
         fmt::format("Runs as {} steps on {} ({}); threads: {}.\n", model.facts.steps,
                     backend.name(), backend.device(), backend.threads());
}

void show_encoder(const embed::Encoder& encoder, bool json, Console& console) {
  const embed::EncoderParts& parts = encoder.parts();
  const std::map<std::string, int64_t> files = list_files(parts.folder);
  if (json) {
    Json facts{{"folder", parts.folder.string()}, {"files", files}};
    facts.update(engine::describe(encoder));
    return console.print_json(facts);
  }
  const embed::Network& network = encoder.network();
  const Table facts{{"Type", parts.model_type.empty() ? "not stated" : parts.model_type},
                    {"Gives", parts.task == embed::Task::kEmbed
                                  ? fmt::format("an embedding of {} numbers", network.result_size())
                                  : "a score for a query and a document"},
                    {"Pooling", std::string(name_of(parts.pooling))},
                    {"Length", fmt::format("up to {} tokens", parts.form.max_tokens)},
                    {"Memory", format_bytes(network.bytes())}};
  Table prompts;
  for (const auto& [name, prompt] : parts.form.prompts)
    prompts.push_back({name, dump_json(prompt)});
  if (!parts.form.default_prompt.empty()) {
    prompts.push_back({"By default", dump_json(parts.form.default_prompt)});
  }
  const Backend& backend = encoder.backend();
  console.print(format_section("Files in " + parts.folder.string(), file_rows(files)) +
                format_section("Architecture", facts) + format_section("Prompts", prompts) +
                fmt::format("Runs {} on {} ({}); threads: {}.\n",
                            network.joins_texts() ? "many texts a pass" : "one text a pass",
                            backend.name(), backend.device(), backend.threads()));
}

class ShowCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    declare_model(options, model_);
  }

  void run(const SharedFlags& shared, Console& console) override {
    if (const auto preview = engine::preview_download(shared.request(model_), console.monitor())) {
      return show_preview(*preview, shared, console);
    }
    if (engine::names_picture_model(shared.request(model_), console.monitor())) {
      shared.refuse_chat_flags();
      const auto pipeline = engine::open_pipeline({shared.request(model_)}, console.monitor());
      return describe_pipeline(*pipeline, list_files(pipeline->bundle().folder), shared.json,
                               console);
    }
    if (const auto task = engine::encoder_task(shared.request(model_), console.monitor())) {
      return show_encoder(*engine::load_encoder(shared.request(model_), *task, console.monitor()),
                          shared.json, console);
    }
    Description model{engine::open_model(shared.request(model_), console.monitor())};
    model.facts = model.opened.inspect();
    for (const std::string& warning : model.facts.warnings) console.monitor().warn(warning);
    model.file_sizes = list_files(model.opened.files().folder);
    model.drafter = engine::choose_known_drafter(model_, model.opened.settings, model.facts);
    if (shared.json) return console.print_json(as_json(model));
    console.print(as_text(model));
  }

 private:
  std::string model_;
};

}  // namespace

std::unique_ptr<Command> make_show_command() { return std::make_unique<ShowCommand>(); }

}  // namespace minnow::cli
